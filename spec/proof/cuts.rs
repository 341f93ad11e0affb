//! A joined node's connection is cut while it sends a check-in with its report.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::checker::{self, AGENT, recover_and_check};
use crate::nodes::hosts::Host;
use crate::support::{World, eventually};

/// How many halves of the push get through, and who is given its sender's unanswered connection.
type Cut = Mutex<Option<(usize, mpsc::Sender<TcpStream>)>>;

fn holds_a_checkin(body: &[u8]) -> bool {
    let mut cards = Vec::new();
    let _ =
        flate2::read::ZlibDecoder::new(body.get(4..).unwrap_or_default()).read_to_end(&mut cards);
    cards.starts_with(b"login bot ") && String::from_utf8_lossy(&cards).contains("\nC Intent:")
}

fn relay(client: TcpStream, hub: &str, cut: &Cut) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(&client), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let length = |line: &str| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
    let mut body = vec![0; head.lines().find_map(length).unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let mut hub = TcpStream::connect(hub)?;
    let Some((halves, unanswered)) = cut.lock().unwrap().take_if(|_| holds_a_checkin(&body)) else {
        hub.write_all(&[head.as_bytes(), &body].concat())?;
        return io::copy(&mut hub, &mut &client).map(drop);
    };
    hub.write_all(&[head.as_bytes(), &body[..body.len() * halves / 2]].concat())?;
    hub.shutdown(Shutdown::Write)?;
    // Once it hangs up, the hub has stored all that it will.
    let _ = io::copy(&mut hub, &mut io::sink());
    unanswered.send(client).map_err(io::Error::other)
}

/// Gives the check-ins and the reports of one that the hub held at the moment of the cut.
fn cut_after(halves: usize) -> [usize; 2] {
    let hub = checker::world();
    hub.login("boss", "s");
    // Or Fossil's own backoffice would outlive the server by a minute, as a process left.
    hub.fossil(&["settings", "backoffice-nodelay", "on"]);
    let (behind, (sender, unanswered)) = (hub.up().replace("http://", ""), mpsc::channel());
    let (listener, cut) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Cut::new(Some((halves, sender)))));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (behind, cut) = (behind.clone(), cut.clone());
            std::thread::spawn(move || relay(client, &behind, &cut));
        }
    });
    let host = Host { world: World::empty(), name: "far".into(), url };
    host.join(&["--user", "boss", "--login", "bot", "--set", "name=far"]).exits(0);
    host.ok(&["up"]);
    let record = hub.ticket("Cut");
    hub.start(&record, AGENT, &["--set", "node=far"]);
    hub.post(&record, "add one");
    let stored = || {
        let reports = hub.reports(&record).into_iter().filter(|it| it["checkin"].is_string());
        [checker::branch(&hub, &record).len(), reports.count()]
    };

    let connection = unanswered.recv_timeout(Duration::from_secs(180)).expect("no push came");
    let (at_the_cut, outbox) = (stored(), host.world.place(&record, "bot").join("outbox.json"));
    assert!(outbox.exists());
    connection.shutdown(Shutdown::Both).unwrap();
    eventually("the push's second try", || !outbox.exists());
    assert_eq!(stored(), [1, 1]);

    hub.post(&record, "add two");
    eventually("the next check-in", || stored() == [2, 2]);
    drop(host);
    recover_and_check(&hub, "a cut connection");
    at_the_cut
}

#[test]
fn a_push_that_is_cut_half_way_stores_nothing_and_is_sent_again() {
    assert_eq!(cut_after(1), [0, 0]);
}

#[test]
fn a_push_whose_reply_is_lost_counts_once() {
    assert_eq!(cut_after(2), [1, 1]);
}
