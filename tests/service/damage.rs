//! A folder that has lost something, and one that has to forget something.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use continuo::simulator::{Item, Reply, Script, Simulator, prompt_of};
use futures::{StreamExt, stream};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tempfile::TempDir;
use tonic::{Code, Status};

use crate::{
    harness::{
        Rpc, Service, Setup, Storage,
        conversation::{blob_id, delete_run, refused, session, turn},
        in_time,
    },
    rig::halting,
};

/// A stopped store with several segments of log behind it, and each of its runs' answers.
struct Sample {
    sim: Simulator,
    folder: TempDir,
    answers: BTreeMap<String, String>,
}

impl Sample {
    async fn new(runs: usize) -> Self {
        let long = |request: &_| Reply::text(prompt_of(request).repeat(2)).delta_bytes(20_000);
        let script = Script::new().when("Hold", halting()).reply_with(long);
        let (sim, folder) = (
            Simulator::start(script).await.unwrap(),
            tempfile::tempdir().unwrap(),
        );
        let mut answers = BTreeMap::new();
        // sled takes a snapshot as it starts, and reuses the space of what is deleted.
        for half in 0..2 {
            let mut service = Setup::on(&sim)
                .storage(Storage::at(folder.path()))
                .start()
                .await;
            let rpc = service.rpc();
            for number in 0..runs / 2 {
                let (run, output) = rpc.run(format!("{half}-{number:04}-").repeat(3_000)).await;
                match number % 5 {
                    0 => delete_run(&rpc, &run.id).await.unwrap(),
                    _ => drop(answers.insert(run.id, output.text)),
                }
                // Its words keep the older segments needed.
                if (half, number) == (1, 0) {
                    rpc.stream(&rpc.start("Hold").await).await.deltas(10).await;
                }
            }
            service.kill().await;
        }
        fs::remove_file(folder.path().join("ballast")).unwrap();
        Self {
            sim,
            folder,
            answers,
        }
    }

    /// A copy to which `damage` is done.
    fn damaged(&self, damage: impl FnOnce(&Path)) -> Setup {
        let setup = Setup::on(&self.sim);
        let copy = setup.path("store");
        for file in files(self.folder.path()) {
            let twin = copy.join(file.strip_prefix(self.folder.path()).unwrap());
            fs::create_dir_all(twin.parent().unwrap()).unwrap();
            fs::copy(file, twin).unwrap();
        }
        fs::create_dir_all(copy.join("large")).unwrap();
        damage(&copy);
        setup.storage(Storage::at(&copy))
    }

    /// Checks that each run is whole or said to be damaged, and returns how many are whole.
    async fn count_whole(&self, service: &Service, may_lack_runs: bool) -> usize {
        let (rpc, mut whole) = (service.rpc(), 0);
        for (run, answer) in &self.answers {
            match rpc.try_poll(run).await {
                Ok(polled) => {
                    assert!(
                        polled.output.unwrap().text == *answer && polled.resume_token.is_empty()
                    );
                    whole += 1;
                }
                Err(status) if may_lack_runs => assert_eq!(status.code(), Code::NotFound),
                Err(status) => assert_eq!(status.code(), Code::DataLoss, "{status}"),
            }
        }
        whole
    }

    /// Returns how many runs a start serves whole, and how many a salvage saves.
    async fn check(&self, setup: Setup) -> (usize, usize) {
        let mut service = setup.clone().spawn().await;
        let served = match service.next_line().await {
            Some(_) => {
                let whole = self.count_whole(&service, false).await;
                service.kill().await;
                whole
            }
            None => {
                service.exit().await;
                assert!(
                    service.log().contains("damaged") && setup.refusal().await.contains("damaged")
                );
                0
            }
        };
        assert!(!service.log().contains("panicked"));

        let said = command(&setup, &["export", "--salvage", "saved"])
            .await
            .unwrap();
        let setup = setup.storage(Storage::sled());
        command(&setup, &["import", "saved"]).await.unwrap();
        let saved = self.count_whole(&setup.start().await, true).await;
        assert!(
            saved == self.answers.len() || said.contains("left out"),
            "{said}"
        );
        assert!(saved >= served, "{saved} of {served}: {said}");
        (served, saved)
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    entries
        .flat_map(|it| if it.is_dir() { files(&it) } else { vec![it] })
        .collect()
}

/// Oldest first.
fn segments(store: &Path) -> Vec<PathBuf> {
    let number = |path: &Path| {
        path.file_name()?
            .to_str()?
            .split_once('-')?
            .0
            .parse::<u64>()
            .ok()
    };
    let numbered = files(&store.join("log"))
        .into_iter()
        .filter_map(|it| Some((number(&it)?, it)));
    BTreeMap::from_iter(numbered).into_values().collect()
}

fn cut(path: &Path, share: f64) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len((file.metadata().unwrap().len() as f64 * share) as u64)
        .unwrap();
}

fn flip(path: &Path, share: f64) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let (offset, mut byte) = ((file.metadata().unwrap().len() as f64 * share) as u64, [0]);
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0] ^ 4], offset).unwrap();
}

/// What the command says, as an error if it fails.
async fn command(setup: &Setup, arguments: &[&str]) -> Result<String, String> {
    let output = in_time("the command", setup.command(arguments).output())
        .await
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(!said.contains("panicked"), "{said}");
    if output.status.success() {
        Ok(said)
    } else {
        Err(said)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_folder_that_lacks_a_file_or_its_end_is_refused_and_can_be_salvaged() {
    let sample = Sample::new(80).await;
    let all = sample.answers.len();
    assert!(segments(sample.folder.path()).len() >= 3);
    let losses: [(fn(&Path), _); _] = [
        (|store| fs::remove_file(store.join("db")).unwrap(), 1),
        (|store| cut(&store.join("db"), 0.2), 1),
        (|store| fs::remove_file(&segments(store)[0]).unwrap(), all),
        (|store| fs::remove_file(&segments(store)[1]).unwrap(), all),
        (|store| cut(&segments(store)[0], 0.5), all),
        (|store| cut(&segments(store)[0], 0.0), all),
        (
            |store| fs::remove_file(segments(store).last().unwrap()).unwrap(),
            1,
        ),
    ];
    for (number, (damage, at_least)) in losses.into_iter().enumerate() {
        let setup = sample.damaged(damage);
        let (served, saved) = sample.check(setup.clone()).await;
        assert!(
            served == 0 && saved >= at_least,
            "{number}: {served}, {saved}"
        );
        assert!(setup.refusal().await.contains("--salvage"));
    }
}

/// `CONTINUO_TEST_DAMAGES` makes it longer.
#[tokio::test(flavor = "multi_thread")]
async fn damage_anywhere_in_db_is_harmless_or_named() {
    let sample = &Sample::new(80).await;
    let count = env::var("CONTINUO_TEST_DAMAGES").map_or(4, |it| it.parse().unwrap());
    let checks = stream::iter(0..count).for_each_concurrent(2, async |seed| {
        let share = StdRng::seed_from_u64(seed).random();
        let (name, damage) =
            [("flip", flip as fn(&Path, f64)), ("cut", cut)][usize::from(seed % 4 == 3)];
        println!("{seed}: {name} at {share:.3}");
        let (served, saved) = sample
            .check(sample.damaged(|store| damage(&store.join("db"), share)))
            .await;
        assert!(
            name == "cut" || saved * 10 >= sample.answers.len() * 9,
            "{seed}: {saved}"
        );
        println!(
            "{seed}: {served} served and {saved} saved of {}",
            sample.answers.len()
        );
    });
    checks.await;
}

async fn picture_of(rpc: &Rpc, run: &str) -> Result<Vec<u8>, Status> {
    let output = rpc.poll(run).await.output.unwrap();
    rpc.blob(&blob_id(output.items[0].payload.as_ref().unwrap()), 0)
        .await
}

#[tokio::test]
async fn a_damaged_large_file_is_data_loss_for_its_run_alone() {
    let picture = Reply::of([Item::Bytes(400_000)]).delta_bytes(100_000);
    let sim = Simulator::start(picture).await.unwrap();
    let damages: [fn(&Path); _] = [
        |it| flip(it, 0.7),
        |it| cut(it, 0.7),
        |it| fs::remove_file(it).unwrap(),
    ];
    for damage in damages {
        let setup = Setup::on(&sim).storage(Storage::sled());
        let mut service = setup.clone().start().await;
        let (rpc, large) = (
            service.rpc(),
            Path::new(&service.storage().location).join("large"),
        );
        let hit = rpc.run(turn("hit", "Draw")).await.0.id;
        files(&large).iter().for_each(|file| damage(file));
        let spared = rpc.run(turn("spared", "Draw")).await.0.id;

        refused(
            picture_of(&rpc, &hit).await,
            Code::DataLoss,
            "STORE_DAMAGED",
        );
        let expected = picture_of(&rpc, &spared).await.unwrap();
        service.stop().await;
        let said = command(&setup, &["export", "saved"]).await.unwrap_err();
        assert!(said.contains(&hit) && said.contains("--salvage"), "{said}");
        let said = command(&setup, &["export", "saved", "--salvage"])
            .await
            .unwrap();
        assert!(
            said.contains(&format!("left out {hit}")) && said.contains(r#"session "hit""#),
            "{said}"
        );
        assert!(said.ends_with("exported 1 run and 1 session\n"), "{said}");

        let setup = setup.storage(Storage::new().await);
        command(&setup, &["import", "saved"]).await.unwrap();
        let service = setup.start().await;
        assert!(picture_of(&service.rpc(), &spared).await.unwrap() == expected);
        session(&service.rpc(), "spared").await.unwrap();
    }
}

fn holds(file: &Path, text: &str) -> bool {
    String::from_utf8_lossy(&fs::read(file).unwrap()).contains(text)
}

#[tokio::test(flavor = "multi_thread")]
async fn compacting_leaves_no_deleted_text_and_loses_nothing_if_it_is_killed() {
    const DELETED: &str = "1-0005-1-0005";
    let sample = Sample::new(20).await;
    let setup = sample.damaged(|_| ());
    let store = setup.path("store");
    assert!(files(&store).iter().any(|file| holds(file, DELETED)));

    // Killed as it copies, and then as a crash at each later step would leave it.
    let mut child = setup.command(&["compact"]).spawn().unwrap();
    crate::harness::eventually("a draft", async || {
        store.join("replacement.draft").exists() || child.try_wait().unwrap().is_some()
    })
    .await;
    drop(child.kill().await);
    assert_eq!(
        command(&setup, &["compact"]).await.unwrap(),
        "kept 17 runs and 0 sessions\n"
    );
    assert!(!files(&store).iter().any(|file| holds(file, DELETED)));

    for (step, moved) in [
        ("ready", &["db", "conf", "log", "large"][..]),
        ("moving", &["db", "large"]),
    ] {
        let subfolder = store.join(format!("replacement.{step}"));
        fs::create_dir(&subfolder).unwrap();
        for name in moved {
            fs::rename(store.join(name), subfolder.join(name)).unwrap();
        }
        let mut service = setup.clone().start().await;
        assert_eq!(sample.count_whole(&service, false).await, 16);
        assert!(
            command(&setup, &["compact"])
                .await
                .unwrap_err()
                .contains("is using")
        );
        service.stop().await;
    }
}
