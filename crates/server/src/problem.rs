//! Errors as `application/problem+json`.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use oncebook::{Code, Error, Fault, Refusal, StoreError};
use schemars::JsonSchema;
use serde::Serialize;

use crate::api::{REPLAYED, json};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Problem {
    pub status: u16,
    /// The name of the status.
    pub title: &'static str,
    /// Stable, for programs.
    pub code: String,
    /// For people: the cause, and what to do.
    pub detail: String,
    /// What is wrong with a file, line by line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Fault>,
    #[serde(skip)]
    pub replayed: bool,
}

impl Problem {
    pub fn new(status: StatusCode, code: &str, detail: &str) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            status: status.as_u16(),
            title,
            code: code.into(),
            detail: detail.into(),
            faults: Vec::new(),
            replayed: false,
        }
    }

    pub fn internal(error: impl std::fmt::Display) -> Self {
        tracing::error!(%error, "a request failed");
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "internal",
            "the server failed, and its log says why; a retry under the same key is safe",
        )
    }

    /// For a read, an account that is not there is the resource itself.
    pub fn of_a_read(self) -> Self {
        if self.code == Code::AccountNotFound.to_string() {
            Self::new(StatusCode::NOT_FOUND, &self.code, &self.detail)
        } else {
            self
        }
    }
}

impl From<Refusal> for Problem {
    /// A decision is never a 409, which clients take for "try again".
    fn from(Refusal { code, detail }: Refusal) -> Self {
        let status = match code {
            Code::Invalid | Code::KeyMissing => StatusCode::BAD_REQUEST,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden | Code::ApprovalRequired | Code::OwnProposal => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::BatchAborted => StatusCode::FAILED_DEPENDENCY,
            Code::Busy => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self::new(status, &code.to_string(), &detail)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => refusal.into(),
            Error::Malformed { file, malformed } => Self {
                faults: malformed.faults,
                ..Self::new(
                    StatusCode::BAD_REQUEST,
                    "malformed",
                    &format!("{file:?} cannot be read; nothing was written"),
                )
            },
            Error::Store(damaged @ StoreError::Damaged(_)) => Self::internal(damaged),
            // The cause can name hosts and paths, so it goes only to the log.
            Error::Store(error) => {
                tracing::error!(%error, "the store failed");
                Self::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    error.code(),
                    "the store did not confirm the request; retry it under the same key",
                )
            }
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = json(
            StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
            &self,
        );
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        match self.status {
            401 => headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            429 | 503 => headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1")),
            _ if self.replayed => headers.insert(REPLAYED, HeaderValue::from_static("true")),
            _ => None,
        };
        response
    }
}
