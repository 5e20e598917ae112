//! Camunda's own Java client, as the judge of the stand-in, of the shipped model and of our requests.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use seawall::{Code, Failure};
use seawall_testbed::{Act, Mock, Seen, reply};

use super::*;
use crate::flows::{charge, payment_policy};

/// Each field of a body, with its type. What is inside `variables` is the user's.
fn fields(place: &str, value: &Value) -> Vec<String> {
    match value {
        // The long form of a filter, which Camunda 8.8 does not take for every field.
        Value::Object(object) if object.contains_key("$eq") => fields(place, &object["$eq"]),
        Value::Object(object) if !place.ends_with("variables") && !object.is_empty() => {
            object.iter().flat_map(|(name, inner)| fields(&format!("{place} {name}"), inner)).collect()
        }
        Value::Array(items) => items.iter().flat_map(|item| fields(&format!("{place}[]"), item)).collect(),
        Value::Object(_) => vec![format!("{place}: object")],
        Value::String(_) => vec![format!("{place}: string")],
        Value::Number(_) => vec![format!("{place}: number")],
        Value::Bool(_) => vec![format!("{place}: boolean")],
        Value::Null => Vec::new(),
    }
}

/// The requests, and their requests' fields.
fn shapes(requests: &[Seen]) -> [BTreeSet<String>; 2] {
    let [mut lines, mut all_fields] = [BTreeSet::new(), BTreeSet::new()];
    for seen in requests {
        let path =
            Vec::from_iter(seen.target.split('/').map(|part| if part.parse::<u64>().is_ok() { "KEY" } else { part }))
                .join("/");
        let line = format!("{} {path}", seen.method);
        match seen.header("content-type").unwrap_or_default().split(';').next() {
            Some("multipart/form-data") => all_fields.extend(
                seen.text()
                    .split(" name=")
                    .skip(1)
                    .take(1)
                    .map(|rest| format!("{line} {}", rest.split(';').next().unwrap())),
            ),
            _ if seen.body.is_empty() => {}
            _ => all_fields.extend(fields(&line, &seen.json())),
        }
        lines.insert(line);
    }
    [lines, all_fields]
}

#[tokio::test(flavor = "multi_thread")]
async fn the_official_client_accepts_the_stand_in_and_sends_what_we_send() {
    let theirs = CamundaTap::start();
    theirs.drive_from_java(include_str!("../../../../../examples/orders/fulfilment.bpmn"));

    // One instance meets a lost start, a long job, an incident and an unknown outcome.
    let provider = Mock::new(|seen| if seen.is_get() { reply(200) } else { Act::Drop });
    let cluster = CamundaTap::breaking(|seen, pass_on| match pass_on() {
        _ if seen.target.ends_with("/process-instances") => Act::Drop,
        answer => answer,
    });
    let service = Service::new(cluster, "", &payment_policy(&provider, false)).await;
    let (client, runs, _resuming) = (service.client.clone(), AtomicUsize::new(0), service.resume_on_settled());
    let work = move |job| {
        let (is_first, client) = (runs.fetch_add(1, SeqCst) == 0, client.clone());
        async move {
            tokio::time::sleep(ms(if is_first { 2000 } else { 0 })).await;
            if is_first { Err(Failure::new(Code::DependencyRejected, "no").into()) } else { charge(client, job).await }
        }
    };
    let _worker = service.camunda.clone().with_lease(ms(4500)).start(service.handlers(quick(), work));
    service.start_instance().await;
    service.cluster.await_instance("hasIncident", true);
    service.shop.release(&service.shop.cases(1).await[0], true).await;
    seawall_testbed::until("the error is thrown", || !service.cluster.sent("/error").is_empty());
    service.shop.resolve(service.client.writes(), true).await;
    service.cluster.await_instance("state", "COMPLETED");
    service.shop.await_rows("seawall_outbox", 0);

    let ([our_lines, our_fields], [their_lines, their_fields]) =
        (shapes(&service.cluster.tap.seen()), shapes(&theirs.tap.seen()));
    assert_eq!(our_lines, their_lines);
    assert_eq!(
        Vec::from_iter(our_fields.difference(&their_fields)),
        [""; 0],
        "the official client sends {their_fields:#?}"
    );
}
