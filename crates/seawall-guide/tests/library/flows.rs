//! Jobs that follow each other, take alternatives, and wait for unknown outcomes.

use std::sync::Arc;

use http::Method;
use parking_lot::Mutex;
use seawall::job::*;
use seawall::typed::Outcome;
use seawall::write::{Category, Settled};
use seawall::{Certainty, Forced};
use seawall_durable::*;
use seawall_http::Client;
use seawall_testbed::{Act, Gate, Mock, reply, sleep_ms, until};
use serde_json::{Value, json};

use crate::shop::*;

pub fn payment_policy(provider: &Mock, has_lookup: bool) -> String {
    let reconcile = if has_lookup { "{lookup: 'GET /charges/{key}', applied: {status: 200}}" } else { "manual" };
    let payment = format!("url: '{}', timeout: 60s, settleTime: 1ms, bulkhead: {{maxConcurrent: 4}}", provider.url);
    format!(
        "resilience: {{dependencies: {{payment: {{{payment}, operations: {{charge: {{match: POST /charges, reconcile: {reconcile}}}}}}}}}}}"
    )
}

/// The handler that the tests of Camunda run too.
pub async fn charge(client: Client, Job { context, payload, .. }: Job<Value>) -> Result<Value, JobError> {
    match client
        .write::<Value>(&context, (Method::POST, &["payment", "charges"]), payload["order"].as_str().unwrap(), &1999)
        .await?
    {
        Outcome::Applied(_) | Outcome::AppliedEarlier => Ok(json!({"paid": true})),
        Outcome::Rejected(why) => Err(JobError::alternative("DECLINED", why)),
        Outcome::Unknown(write) => Err(JobError::Unknown(write)),
    }
}

type Notes = Arc<Mutex<Vec<String>>>;

/// `charge`, then `ship`. Each later job notes what it was given, as does the hook.
fn flow<DB: Backend>(shop: &Shop<DB>, policy: &str) -> (Jobs, Client, Notes) {
    let (config, notes) = (config(policy), Notes::default());
    let client = Client::new(&config, &shop.writes(&config)).unwrap();
    let needs = Some(client.writes().engine().handle("payment.charge").unwrap());
    let (payments, for_hook) = (client.clone(), notes.clone());
    let mut jobs = Jobs::new(shop.store.clone(), client.writes())
        .on("charge", JobPolicy { needs, ..Default::default() }, move |job| charge(payments.clone(), job))
        .on_settled("settled", move |Job { context, payload: Settled { key, result, .. }, .. }| {
            for_hook.lock().push(format!("{} {key} {}", context.tenant.unwrap(), result.as_str()));
            async { Ok(()) }
        });
    for kind in ["ship", "cancel"] {
        let notes = notes.clone();
        jobs = jobs.on(kind, JobPolicy::default(), move |job: Job<Value>| {
            notes.lock().push(format!("{kind} {}", job.payload));
            async { Ok(()) }
        });
    }
    (jobs.sequence(&["charge", "ship"]).unwrap(), client, notes)
}

fn sorted(notes: &Notes) -> Vec<String> {
    Vec::from_iter(std::collections::BTreeSet::from_iter(notes.lock().clone()))
}

on_both_databases! {
    async fn order(tx: &mut Tx<DB>, id: String) -> Result<(), TxError> {
        tx.enqueue("charge", &json!({"order": id}), ms(0)).map(drop)
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_job_becomes_the_next_or_its_alternative_and_is_dead_without_a_path() {
        let (shop, provider) = (shop().await, Mock::new(|seen| reply(if seen.number == 1 { 201 } else { 402 })));
        let (jobs, _, notes) = flow(&shop, &payment_policy(&provider, false));
        let workers = jobs.start();
        for (id, dead) in [("a", 0), ("b", 1)] {
            shop.work.run(&of("acme"), id.to_owned(), order).await.unwrap();
            shop.await_rows("seawall_job WHERE due_at IS NOT NULL", 0);
            assert_eq!(shop.db.count("seawall_job"), dead);
        }
        let case = shop.cases(1).await.remove(0);
        assert_eq!(case.summary, "it ended in DECLINED, for which there is no path: 402 Payment Required");
        assert_eq!(*notes.lock(), [r#"ship {"order":"a","paid":true}"#]);
        workers.stop().await;

        assert!(flow(&shop, &payment_policy(&provider, false)).0.alternative("charge", "DECLINED", "cancle").is_err());
        let (jobs, _, notes) = flow(&shop, &payment_policy(&provider, false));
        let _workers = jobs.alternative("charge", "DECLINED", "cancel").unwrap().start();
        shop.release(&case, true).await;
        shop.await_rows("seawall_job", 0);
        assert_eq!((sorted(&notes), provider.seen().len()), (vec![r#"cancel {"order":"b"}"#.to_owned()], 2));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn an_operator_on_another_node_wakes_a_paused_job_and_calls_the_hook_each_time() {
        let (shop, provider) = (shop().await, Mock::new(|_| Act::Drop));
        let (jobs, _, notes) = flow(&shop, &payment_policy(&provider, false));
        let (_workers, elsewhere) = (jobs.start(), shop.writes(&Default::default()));
        shop.work.run(&of("acme"), "a".to_owned(), order).await.unwrap();
        for (sends, result) in [(1, Certainty::NotApplied), (2, Certainty::Applied)] {
            assert_eq!(shop.cases(1).await[0].category, Category::UnknownOutcome);
            shop.await_rows("seawall_job WHERE waits_for IS NOT NULL AND tries = 0", 1);
            sleep_ms(5);
            assert_eq!(provider.seen().len(), sends);
            shop.resolve(&elsewhere, result == Certainty::Applied).await;
        }
        shop.await_rows("seawall_job", 0);
        assert_eq!(sorted(&notes), ["acme a applied", "acme a not-applied", r#"ship {"order":"a","paid":true}"#]);
        assert_eq!((notes.lock().len(), provider.seen().len()), (3, 2));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn the_hook_tells_of_a_write_that_outlasted_its_caller() {
        let (shop, answer) = (shop().await, Gate::default());
        let late = reply(201).after(&answer);
        let provider = Mock::new(move |_| late.clone());
        let (jobs, client, notes) = flow(&shop, &payment_policy(&provider, false));
        let _workers = jobs.start();
        let caller = tokio::spawn(charge(client, Job { attempt: 1, context: of("acme"), payload: json!({"order": "a"}) }));
        provider.await_requests(1);
        caller.abort();
        caller.await.unwrap_err();
        answer.open();
        until("the hook has run", || *notes.lock() == ["acme a applied"]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_dead_jobs_writes_outlive_their_retention_so_that_its_replay_repeats_none() {
        async fn enqueue(tx: &mut Tx<DB>, (): ()) -> Result<(), TxError> {
            tx.enqueue("charge", &"not an object", ms(0)).map(drop)
        }
        let (shop, provider) = (shop().await, Mock::new(|_| reply(201)));
        let (jobs, client, _) = flow(&shop, &payment_policy(&provider, false));
        let of_order = |order, job: Job<Value>| Job { payload: json!({"order": order}), ..job };
        charge(client.clone(), of_order("other", Job { attempt: 1, context: of("acme"), payload: Value::Null })).await.unwrap();
        let _workers = jobs.on("charge", JobPolicy::default(), move |job| charge(client.clone(), of_order("a", job))).start();
        shop.work.run(&Default::default(), (), enqueue).await.unwrap();
        for _before_and_after_a_replay in 0..2 {
            let case = shop.cases(1).await.remove(0);
            assert!(case.summary.contains("no JSON object"), "{case:?}");
            shop.db.sql("UPDATE external_call_attempt SET expires_at = 1");
            shop.store.prune(10).await.unwrap();
            assert_eq!((shop.db.sql("SELECT idempotency_key FROM external_call_attempt"), provider.seen().len()), (vec!["a".to_owned()], 2));
            shop.release(&case, true).await;
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn so_do_the_earlier_writes_of_paused_work_until_the_write_that_it_waited_for_is_gone() {
        let (shop, provider) = (shop().await, Mock::new(|seen| if seen.number == 1 { reply(201) } else { Act::Drop }));
        let (_, client, _) = flow(&shop, &payment_policy(&provider, false));
        let context = seawall::Context { correlation_id: "one job".into(), ..of("acme") };
        let pay = async |order| charge(client.clone(), Job { attempt: 1, context: context.clone(), payload: json!({"order": order}) }).await;
        pay("earlier").await.unwrap();
        sleep_ms(2);
        let Err(JobError::Unknown(lost)) = pay("lost").await else { panic!("it is unknown") };
        client.writes().pause_on(lost.attempt.unwrap()).await.unwrap();
        let keys_after_expiry_of = async |key: &str| {
            shop.db.sql(&format!("UPDATE external_call_attempt SET expires_at = 1 WHERE idempotency_key = '{key}'"));
            shop.store.prune(10).await.unwrap();
            shop.db.sql("SELECT idempotency_key FROM external_call_attempt ORDER BY 1").join(" ")
        };
        assert_eq!(keys_after_expiry_of("earlier").await, "earlier lost");
        let case = shop.cases(1).await.remove(0).id;
        let decision = seawall::write::Decision { case, seen_generation: None, by: "ada".into(), note: "seen".into() };
        client.writes().resolve(lost.attempt.unwrap(), &decision, true).await.unwrap();
        assert_eq!(keys_after_expiry_of("earlier").await, "earlier lost");
        assert_eq!([keys_after_expiry_of("lost").await, keys_after_expiry_of("earlier").await], ["earlier", ""]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn no_job_is_begun_while_the_circuit_that_it_needs_is_open() {
        let (shop, provider) = (shop().await, Mock::new(|_| reply(201)));
        let (jobs, client, notes) = flow(&shop, &payment_policy(&provider, false));
        client.writes().engine().force_circuits([("payment".to_owned(), Forced::Open)].into());
        let _workers = jobs.start();
        shop.work.run(&of("acme"), "a".to_owned(), order).await.unwrap();
        sleep_ms(400);
        assert_eq!(shop.db.count("seawall_job WHERE generation = 0"), 1);
        client.writes().engine().force_circuits([].into());
        until("it is shipped", || notes.lock().len() == 1);
    }
}
