//! The pure decisions. Nothing here opens a socket.

use ureq::http::HeaderMap;

use super::*;
use crate::base::hosts::{Host, address_allowed};
use crate::proxy::usage::{Meter, retry_seconds};

#[test]
fn hosts_and_upstreams_have_a_strict_shape() {
    for host in
        ["a.org:443", "A.org.:1", "*.a.org:443", "10.0.0.1:80", "[::1]:80", "db:5432", "*:443"]
    {
        assert!(valid_host(host), "{host}");
    }
    for host in "a.org a.org:0 a.org:65536 a.org:+1 * *:0 a.*.org:1 http://a.org:80 a..org:1 \
        127.1:80 0x7f000001:80 ::1:80 u@a.org:1 *.0.0.1:80"
        .split(' ')
    {
        assert!(!valid_host(host), "{host}");
    }
    assert!(valid_upstream("https://a.org/v1") && valid_upstream("http://[::1]:8"));
    for url in ["a.org", "ftp://a.org", "https://u:p@a.org", "https://a.org?k", "http://a:99999"] {
        assert!(!valid_upstream(url), "{url}");
    }
}

#[test]
fn a_pattern_covers_its_own_and_no_more() {
    let patterns = ["*.a.org:443".to_owned(), "b.org:80".to_owned()];
    for host in ["x.a.org:443", "X.y.A.org.:443", "*.a.org:443", "*.x.a.org:443", "b.org:80"] {
        assert!(host_allowed(&patterns, host), "{host}");
    }
    for host in ["a.org:443", "xa.org:443", "x.a.org:80", "*.org:443", "*.b.org:80", "*"] {
        assert!(!host_allowed(&patterns, host), "{host}");
        assert!(host_allowed(&["*".into()], host));
    }
}

#[test]
fn an_address_that_is_not_public_must_be_listed_itself() {
    let at = |address: &str, port| SocketAddr::new(address.parse().unwrap(), port);
    for address in "0.0.0.0 127.9.9.9 10.1.1.1 172.31.0.1 192.168.0.1 169.254.1.1 100.64.0.1 \
        224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 \
        64:ff9b::a00:1 2002:a00:1:: 2001::1"
        .split(' ')
    {
        let listed = [at(address, 80).to_string()];
        assert!(!address_allowed(&["*".into()], at(address, 80)), "{address}");
        assert!(address_allowed(&listed, at(address, 80)), "{address}");
        assert!(!address_allowed(&listed, at(address, 81)), "{address}");
    }
    for address in ["203.0.113.1", "172.32.0.1", "2001:db8::1", "64:ff9b::cb00:7101"] {
        assert!(address_allowed(&[], at(address, 80)), "{address}");
    }
}

#[test]
fn the_environment_picks_the_users_own_proxy() {
    let outer = UserProxy::from(|name| match name {
        "HTTPS_PROXY" => Some("proxy.test:3128".into()),
        "no_proxy" => Some(".A.org, b.org:443,10.0.0.0/8".into()),
        _ => None,
    });
    let hops = |host, secure| outer.hop(&Host::parse(host).unwrap(), secure).unwrap().is_some();
    for host in ["a.org:1", "x.a.org:1", "b.org:443", "10.2.3.4:1", "localhost:1", "[::1]:1"] {
        assert!(!hops(host, true), "{host}");
    }
    for host in ["xa.org:1", "b.org:1", "11.0.0.1:1"] {
        assert!(hops(host, true) && !hops(host, false), "{host}");
    }
}

#[test]
fn tokens_are_counted_once_in_each_style() {
    let messages = r#"event: message_start
data: {"message":{"usage":{"input_tokens":4,"cache_read_input_tokens":6,"output_tokens":1}}}

data: {"delta":{"usage":{"input_tokens":999}}}

data: {"usage":{"input_tokens":4,"output_tokens":3}}
"#;
    let responses = r#"data: {"response":{"usage":null}}

data:{"response":{"usage":{"input_tokens":10,"input_tokens_details":{"cached_tokens":6},"output_tokens":3}}}"#;
    let chat =
        "data: {\"usage\":{\"prompt_tokens\":10,\"completion_tokens\":3}}\r\n\r\ndata: [DONE]";
    let whole = "\n{\n\"usage\": {\"prompt_tokens\": 10,\n\"completion_tokens\": 3}\n}\n";
    let gateway = r#"data: {"usage":{"prompt_tokens":10,"completion_tokens":3,"cache_read_input_tokens":6,"cache_creation_input_tokens":3}}"#;
    let cached_apart =
        r#"{"usage":{"prompt_tokens":4,"completion_tokens":3,"cache_read_input_tokens":6}}"#;
    let beside_text = r#"{"response":"Hi","usage":{"input_tokens":10,"output_tokens":3}}"#;
    for answer in [messages, responses, chat, whole, gateway, cached_apart, beside_text] {
        for size in [1, 1000] {
            let mut meter = Meter::default();
            let mut added: Vec<_> = answer.as_bytes().chunks(size).map(|c| meter.feed(c)).collect();
            added.push(meter.finish());
            let total = added.iter().fold((0, 0), |sum, more| (sum.0 + more.0, sum.1 + more.1));
            assert_eq!(total, (10, 3), "{answer}");
        }
    }
}

#[test]
fn only_a_models_answer_that_states_no_usage_is_guessed() {
    for (answer, guess) in [
        (r#"{"choices":[{"message":{"content":"Hi"}}]}"#, (100, 10)),
        ("data: {\"choices\":[]}\n\ndata: [DONE]\n\n", (100, 2)),
        (r#"{"choices":[],"usage":{"prompt_tokens":1}}"#, (0, 0)),
        (r#"{"input_tokens":5000}"#, (0, 0)),
        (r#"{"data":[{"id":"small"}]}"#, (0, 0)),
        ("data: {\"error\":{\"message\":\"Busy\"}}\n\n", (0, 0)),
    ] {
        let mut meter = Meter::default();
        meter.feed(answer.as_bytes());
        meter.finish();
        assert_eq!(meter.guess(400), guess, "{answer}");
    }
}

#[test]
fn a_wait_is_read_in_seconds_or_as_a_date() {
    for (text, seconds) in [
        ("120", Some(120)),
        ("0.5", Some(1)),
        ("Thu, 01 Jan 2026 01:00:00 GMT", Some(3600)),
        ("Wed, 31 Dec 2025 01:00:00 GMT", Some(0)),
        ("1e30", Some(31_536_000)),
        ("soon", None),
    ] {
        let mut headers = HeaderMap::new();
        headers.insert("date", "Thu, 01 Jan 2026 00:00:00 GMT".parse().unwrap());
        headers.insert("retry-after", text.parse().unwrap());
        assert_eq!(retry_seconds(&headers), seconds, "{text}");
    }
}
