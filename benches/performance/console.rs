//! How the console's pages and GetUsage fare as the store fills.

use continuo::{
    pb,
    simulator::{Reply, Simulator},
};

use crate::{
    Scale,
    figures::Figure,
    stored::{filled, time},
};

pub async fn pages(scale: Scale) {
    let sim = Simulator::start(Reply::words(1)).await.unwrap();
    let counts = [scale.of(1_000), scale.of(100_000)];
    let stores = [filled(&sim, counts[0]).await, filled(&sim, counts[1]).await];
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let compare = |name: &str, [small, large]: [Figure; 2]| {
        large.print(&format!("{name} with {} stored runs, ms", counts[1]));
        (large.over(&small)).print(&format!(
            "{name}: {} stored runs / {}",
            counts[1], counts[0]
        ));
    };

    for path in ["", "/runs", "/runs?state=FAILED&age=1h", "/runs/ID"] {
        let mut figures = [Figure::default(), Figure::default()];
        for ((service, ids), trial) in stores.iter().cycle().zip(0..2 * scale.trials) {
            let url = format!(
                "http://{}/console{}",
                service.address,
                path.replace("ID", &ids[0])
            );
            let get = async || {
                let page = client.get(&url).send().await.unwrap().error_for_status();
                page.unwrap().bytes().await.unwrap();
            };
            figures[trial % 2].add(time(scale.of(50), get).await);
        }
        compare(&format!("/console{path}"), figures);
    }
    for dimension in ["model", "label:any"] {
        let mut figures = [Figure::default(), Figure::default()];
        for ((service, ids), trial) in stores.iter().cycle().zip(0..2 * scale.trials) {
            let rpc = service.rpc();
            let ask = async || {
                let request = pb::GetUsageRequest {
                    group_by: vec![dimension.into()],
                    ..Default::default()
                };
                let report = rpc.clone().get_usage(request).await.unwrap().into_inner();
                assert_eq!(report.total.unwrap().completed as usize, ids.len());
            };
            figures[trial % 2].add(time(3, ask).await);
        }
        compare(&format!("GetUsage by {dimension}"), figures);
    }
}
