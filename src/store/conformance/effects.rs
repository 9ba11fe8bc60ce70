//! Effects that wait for their time, and the sessions that hold them back.

use futures::future::join_all;

use super::{Site, Subject, fixtures::*};
use crate::{
    run::{Record, RunId, session::UpstreamChain},
    store::{Action, Effect},
    time::Timestamp,
};

pub fn due_at(due: u64) -> Effect {
    let action = Action::Delete {
        upstream: "default".into(),
        response_id: format!("resp_{due}"),
    };
    Effect::new(action, Timestamp(due))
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
        Vec::from_iter(taken.into_iter().map(|it| it.since.0))
    };

    assert_eq!(take(9).await, [0; 0]);
    let mut taken = join_all([20; 4].map(take)).await.concat();
    taken.sort();
    assert_eq!(taken, [10, 20]);
    store.finish_effect(effects[0].id()).await.unwrap();
    store.finish_effect(effects[0].id()).await.unwrap();
    assert_eq!(take(119).await, [30]);
    assert_eq!(take(120).await, [20]);

    let first = store.effects(None, 1).await.unwrap();
    assert_eq!(
        store.effects(Some(first[0].id()), 10).await.unwrap().len(),
        1
    );
}

pub async fn of_effects_with_one_id_the_first_that_is_added_stands(store: Subject<impl Site>) {
    let claims = [(); 4].map(|()| {
        let action = Action::ForgetClaim {
            call: "digest".into(),
            made_by: RunId::generate(),
        };
        Effect::new(action, Timestamp(10))
    });
    let stored = join_all(claims.iter().map(|it| store.add_effect(it))).await;
    let stored: Vec<_> = stored.into_iter().map(Result::unwrap).collect();

    assert!(claims.contains(&stored[0]) && stored.iter().all(|it| *it == stored[0]));
    assert_eq!(
        store.effect(claims[0].id()).await.unwrap().as_ref(),
        stored.first()
    );
    assert_eq!(store.effect(due_at(10).id()).await.unwrap(), None);
    assert_eq!(
        store.reopen().await.effects(None, 10).await.unwrap(),
        stored[..1]
    );
}

pub async fn an_effect_is_stored_only_with_its_commit(store: Subject<impl Site>) {
    let mut run = insert(&*store, Record::example()).await;
    let mut commit = complete(&mut run, 1);
    (commit.epoch, commit.effects) = (run.epoch + 1, vec![due_at(10)]);
    assert!(store.commit(&commit).await.is_err());
    (commit.epoch, commit.effects) = (run.epoch, vec![due_at(20)]);
    store.commit(&commit).await.unwrap();

    assert_eq!(
        store.reopen().await.effects(None, 10).await.unwrap(),
        [due_at(20)]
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
