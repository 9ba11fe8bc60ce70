//! Effects that wait for their time, and the sessions that hold them back.

use futures::future::join_all;

use super::{Site, Subject, fixtures::*};
use crate::{
    run::session::UpstreamChain,
    store::{Action, Effect},
    time::Timestamp,
};

fn due_at(due: u64) -> Effect {
    Effect {
        action: Action::Delete,
        upstream: "default".into(),
        response_id: format!("resp_{due}"),
        since: Timestamp(0),
        due: Timestamp(due),
    }
}

pub async fn an_effect_has_one_taker_until_it_is_due_again(store: Subject<impl Site>) {
    let effects = [10, 20, 30].map(due_at);
    store.put_effects(&effects).await.unwrap();
    store.put_effects(&effects[..1]).await.unwrap();
    let store = store.reopen().await;
    let take = async |now| {
        let taken = store
            .take_effects(Timestamp(now), Timestamp(now + 100), 10)
            .await
            .unwrap();
        Vec::from_iter(taken.into_iter().map(|it| it.response_id))
    };

    assert_eq!(take(9).await, [""; 0]);
    let mut taken = join_all([20; 4].map(take)).await.concat();
    taken.sort();
    assert_eq!(taken, ["resp_10", "resp_20"]);
    store.finish_effect(effects[0].id()).await.unwrap();
    store.finish_effect(effects[0].id()).await.unwrap();
    assert_eq!(take(119).await, ["resp_30"]);
    assert_eq!(take(120).await, ["resp_20"]);

    let first = store.effects(None, 1).await.unwrap();
    assert_eq!(
        store.effects(Some(first[0].id()), 10).await.unwrap().len(),
        1
    );
}

pub async fn a_response_is_followed_while_a_session_goes_on_from_it(store: Subject<impl Site>) {
    let id = r#"resp_"é\"#;
    for name in ["one", "other"] {
        let mut session = new_session(name);
        session.labels.insert("nul".into(), "\0".into());
        session.summary.follows = Some(UpstreamChain::Response(serde_json::to_string(id).unwrap()));
        store.change_session(None, &session.into()).await.unwrap();
    }
    assert!(!store.is_followed("resp_").await.unwrap());
    for name in ["one", "other"] {
        assert!(store.is_followed(id).await.unwrap());
        store
            .delete_session(&new_session(name).tenant, name)
            .await
            .unwrap();
    }
    assert!(!store.is_followed(id).await.unwrap());
}
