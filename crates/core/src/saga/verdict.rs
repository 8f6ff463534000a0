//! What a service's reply proves. Whatever it does not prove is unknown.

use serde_json::Value as Json;

use super::Call;
use crate::text::quoted;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// With the reply.
    Done(Json),
    /// It has not happened, and never will. Like the rest, it has its cause.
    Failed(String),
    /// It may be sent again.
    NotTaken(String),
    Unknown(String),
}

impl Call {
    /// `is_in_doubt` says that an earlier copy may yet arrive, of which a refusal of this one says nothing.
    pub fn read_reply(&self, status: u16, body: Json, is_in_doubt: bool) -> Verdict {
        let cause = format!("{} answered {status}", self.service);
        match (status, self.outcome(&body)) {
            (200..300, Some(outcome)) => self.judge(&outcome, body),
            (_, Some(outcome)) if self.done.contains(&outcome) => Verdict::Unknown(cause),
            _ if is_in_doubt => Verdict::Unknown(cause),
            (401 | 403 | 429, _) => Verdict::NotTaken(cause),
            // A conflict often means that the service has the request already.
            (400..500, _) if ![408, 409, 425, 499].contains(&status) => Verdict::Failed(cause),
            _ => Verdict::Unknown(cause),
        }
    }

    pub fn read_status(&self, status: u16, body: Json) -> Verdict {
        match (status, self.outcome(&body)) {
            (200..300, Some(outcome)) => self.judge(&outcome, body),
            (200..300, None) => Verdict::Unknown(format!(
                "the status from {} has no field {}",
                self.service,
                self.field()
            )),
            (404, _) => {
                let cause = format!("{} does not know the request", self.service);
                if self.checks_keys { Verdict::NotTaken(cause) } else { Verdict::Unknown(cause) }
            }
            _ => Verdict::Unknown(format!(
                "{} answered the status query with {status}",
                self.service
            )),
        }
    }

    fn field(&self) -> &str {
        self.field.as_deref().unwrap_or("status")
    }

    fn outcome(&self, body: &Json) -> Option<String> {
        text_at(body, self.field())
    }

    fn judge(&self, outcome: &String, body: Json) -> Verdict {
        let cause = format!("{} says {}", self.service, quoted(outcome));
        if self.done.contains(outcome) {
            Verdict::Done(body)
        } else if self.failed.contains(outcome) {
            Verdict::Failed(cause)
        } else {
            Verdict::Unknown(cause)
        }
    }
}

/// `field` has dots for nesting.
pub fn text_at(json: &Json, field: &str) -> Option<String> {
    match json.pointer(&format!("/{}", field.replace('.', "/")))? {
        Json::String(text) => Some(text.clone()),
        // A fraction has been through a float, and so is no amount.
        Json::Number(number) if !number.is_f64() => Some(number.to_string()),
        Json::Bool(truth) => Some(truth.to_string()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn letter(verdict: Verdict) -> char {
        format!("{verdict:?}").remove(0)
    }

    #[test]
    fn only_a_plain_answer_is_taken_for_one() {
        let call =
            Call { done: vec!["paid".into()], failed: vec!["rejected".into()], ..Call::default() };
        let says = |status: &str| json!({"status": status});
        let replies = [
            (201, json!({"id": 1})),
            (200, says("paid")),
            (200, says("rejected")),
            (200, says("pending")),
            (202, json!({})),
            (200, json!("<html>")),
            (302, json!(null)),
            (404, json!(null)),
            (400, says("paid")),
            (409, json!(null)),
            (422, json!(null)),
            (429, json!(null)),
            (503, says("rejected")),
        ];
        let all = |read: &dyn Fn(u16, Json) -> Verdict| {
            String::from_iter(replies.clone().map(|(status, body)| letter(read(status, body))))
        };
        assert_eq!(all(&|status, body| call.read_reply(status, body, false)), "UDFUUUUFUUFNU");
        assert_eq!(all(&|status, body| call.read_reply(status, body, true)), "UDFUUUUUUUUUU");
        assert_eq!(all(&|status, body| call.read_status(status, body)), "UDFUUUUUUUUUU");
        assert_eq!(letter(Call { checks_keys: true, ..call }.read_status(404, json!(null))), 'N');
    }
}
