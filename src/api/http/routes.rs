//! Which request goes to which handler.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::OriginalUri,
    http::{Method, StatusCode},
    middleware,
    routing::{get, post},
};

use super::{
    access::Access, conversations, error::HttpError, metered, models, responses, state::Api,
};
use crate::engine::Engine;

/// Where OpenAI has the API, and where Azure does.
const PREFIXES: [&str; 3] = ["/v1", "/openai/v1", "/openai"];

/// The API, which sends a comment on any stream that has been quiet for `heartbeat`.
pub fn router(engine: Arc<Engine>, heartbeat: Duration, access: Access) -> Router {
    let routes = Router::new()
        .route("/responses", post(responses::create))
        .route(
            "/responses/{id}",
            get(responses::retrieve).delete(responses::delete),
        )
        .route("/responses/{id}/cancel", post(responses::cancel))
        .route("/responses/{id}/input_items", get(responses::input_items))
        .route("/responses/compact", post(refuse_route))
        .route("/responses/input_tokens", post(refuse_route))
        .route("/conversations", post(conversations::create))
        .route(
            "/conversations/{id}",
            get(conversations::retrieve)
                .post(conversations::update)
                .delete(conversations::delete),
        )
        .route(
            "/conversations/{id}/items",
            get(conversations::list_items).post(conversations::add_items),
        )
        .route(
            "/conversations/{id}/items/{item}",
            get(conversations::retrieve_item).delete(conversations::delete_item),
        )
        .route("/models", get(models::list))
        .route("/models/{*id}", get(models::retrieve))
        .method_not_allowed_fallback(refuse_method);
    let nest = |router: Router<Api>, prefix| router.nest(prefix, routes.clone());
    let router = PREFIXES.into_iter().fold(Router::new(), nest);
    let router = router
        .fallback(refuse_route)
        .with_state(Api { engine, heartbeat });
    access.guard(router).layer(middleware::from_fn_with_state(
        &PREFIXES[..],
        metered::report,
    ))
}

async fn refuse_route(method: Method, OriginalUri(uri): OriginalUri) -> HttpError {
    let path = uri.path();
    let advice = match path.ends_with("/completions") {
        true => "set the client to use the Responses API (in LangChain, `use_responses_api=True`)",
        false => "it has /v1/responses, /v1/conversations and /v1/models, and gRPC over HTTP/2",
    };
    let message = format!("Continuo does not serve {method} {path}; {advice}");
    HttpError::new(StatusCode::NOT_FOUND, "UNKNOWN_URL", message)
}

async fn refuse_method(method: Method) -> HttpError {
    let message =
        format!("Continuo does not serve {method} at this address, nor WebSockets at any");
    HttpError::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "METHOD_NOT_ALLOWED",
        message,
    )
}
