//! The idempotence trials.

use super::*;

struct Bench<'a>(&'a Place, std::sync::Mutex<Vec<Place>>);

impl TestBench for Bench<'_> {
    fn scratch_book(&self, _: &str) -> Result<Location> {
        let mut places = self.1.lock().unwrap();
        places.push(self.0.another());
        Ok(location(&places[places.len() - 1]))
    }

    /// A real process is killed in the tests of the command line.
    fn kill_halfway(&self, _: &str, load: &Load, path: &std::path::Path) -> Result<()> {
        let book = book(self.1.lock().unwrap().last().unwrap());
        let stop = |written, _| assert_eq!(written, 0, "stopped on purpose");
        let load = Load { file: DataFile::at(path).ok(), progress: Some(stop), ..load.clone() };
        assert!(std::thread::scope(|threads| threads.spawn(|| book.run(&load)).join()).is_err());
        Ok(())
    }
}

on_both_stores!(
    fn files_loaded_twice_shuffled_split_or_stopped_give_one_result(place: &Place) {
        let rows = |price: u8| {
            (0..40).fold(HEADER.to_owned(), |text, key| {
                text + &format!("s{key},2026-01-01,{}\n", key % price)
            })
        };
        let files = [3, 5, 3].map(|price| place.write(&fastrand::u64(..).to_string(), rows(price)));
        let files = files.map(|path| (String::new(), DataFile::at(&path).unwrap()));
        for snapshot in [false, true] {
            let request =
                CheckIdempotent { key: file("", None).key, snapshot, ..Default::default() };
            let trials = check_idempotent(
                &files,
                request,
                &Config::default(),
                &Bench(place, Default::default()),
            )
            .unwrap()
            .trials;
            assert_eq!(
                trials.iter().map(|trial| (trial.same, trial.rows)).collect::<Vec<_>>(),
                [(true, 40); 5],
                "{trials:?}"
            );
        }
    }
);
