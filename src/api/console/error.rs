//! The page that stands in for one which cannot be shown.

use axum::{
    extract::rejection::{FormRejection, QueryRejection},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::html;

use super::{format, layout, links};
use crate::{
    api::{checks, http::status_of},
    engine::Error,
    run::Damaged,
};

pub type Result<T, E = PageError> = std::result::Result<T, E>;

pub struct PageError {
    status: StatusCode,
    message: String,
}

impl PageError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, message }
    }
}

impl From<Error> for PageError {
    fn from(error: Error) -> Self {
        checks::log_cause(&error);
        let message = match &error {
            Error::TenantNotAllowed => "this belongs to another tenant than your key's".to_owned(),
            Error::InvalidKey => "your key is no longer valid; sign in again".to_owned(),
            other => other.to_string(),
        };
        Self::new(status_of(&error), message)
    }
}

impl From<Damaged> for PageError {
    fn from(damaged: Damaged) -> Self {
        Error::from(damaged).into()
    }
}

impl From<QueryRejection> for PageError {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl From<FormRejection> for PageError {
    fn from(rejection: FormRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Self::new(status, "a form may have 2 MiB at most")
            }
            status => Self::new(status, rejection.body_text()),
        }
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let title = match self.status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED => "Not allowed",
            status if status.is_server_error() => "Not available",
            _ => "That did not work",
        };
        let body = html! {
            section.card.alone {
                h1 { (title) }
                p { (format::sentence(&self.message)) }
                p { a.button href=(links::to("/runs", &[])) { "Go to the runs" } }
            }
        };
        (self.status, layout::bare(title, &body)).into_response()
    }
}
