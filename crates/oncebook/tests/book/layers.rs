use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(folder) => folder.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

#[test]
fn a_capability_uses_only_those_declared_before_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let library = std::fs::read_to_string(root.join("lib.rs")).unwrap();
    let declared = library.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    let folders: Vec<&str> = declared.filter(|module| root.join(module).is_dir()).collect();
    assert_eq!((folders.first(), folders.last()), (Some(&"book"), Some(&"app")));

    for (at, folder) in folders.iter().enumerate() {
        for file in sources(&root.join(folder)) {
            let text = std::fs::read_to_string(&file).unwrap();
            let code: String =
                text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            for rest in code.split("crate::").skip(1) {
                // Either one name, or the names in braces.
                let end = if rest.starts_with('{') {
                    rest.find(';')
                } else {
                    rest.find(|letter: char| !letter.is_alphanumeric())
                };
                for used in rest[..end.unwrap()]
                    .split(['{', ',', '}'])
                    .filter_map(|path| path.trim().split("::").next())
                {
                    let is_reexport = used.starts_with(char::is_uppercase)
                        && !["Error", "Result"].contains(&used);
                    assert!(
                        !folders[at + 1..].contains(&used) && !is_reexport,
                        "{} uses crate::{used}",
                        file.display()
                    );
                }
            }
        }
    }
}
