use super::*;

const KEY: &str = "decoy-real-key-0123456789";
const DUMMY: &str = "Authorization: Bearer dummy";

fn proxy(upstream: SocketAddr, settings: Settings, outer: UserProxy) -> (Proxy, SocketAddr) {
    let proxy = Proxy::behind(settings, outer);
    let (listener, address) = listen();
    let (upstream, key) = (format!("http://{upstream}/api/"), Some(KEY.to_owned().into()));
    proxy.serve(
        listener,
        Serves::Service(Route::new(Service {
            upstream,
            dummy_key: "dummy".into(),
            key,
            is_local: false,
        })),
    );
    (proxy, address)
}

fn post(address: SocketAddr, body: &str) -> String {
    curl(&["-H", DUMMY, "-d", body, &format!("http://{address}/v1")])
}

fn signal() -> (Callback, Receiver<()>) {
    let (sender, calls) = mpsc::channel();
    (Box::new(move || sender.send(()).unwrap()), calls)
}

#[test]
fn the_key_goes_out_in_a_header_and_never_comes_back() {
    let (upstream, seen) = answering(|request| (format!("200 OK\r\nEcho: {KEY}"), request.into()));
    let (_proxy, address) = proxy(upstream, Settings::default(), direct());
    let url = format!("http://{address}/v1?q=dummy");
    for header in [DUMMY, "X-Api-Key: dummy"] {
        let answer = curl(&["-H", header, "-A", "dummy", "-d", "dummy", &url]);
        let request = seen.recv().unwrap();
        assert!(request.starts_with("POST /api/v1?q=dummy ") && request.ends_with("\r\n\r\ndummy"));
        assert_eq!(request.matches(KEY).count(), 1, "{request}");
        assert_eq!(answer.matches("[secret service-key]").count(), 2, "{answer}");
    }
    assert!(curl(&["-u", "me:dummy", &url]).contains("[secret service-key]"));
}

#[test]
fn nothing_goes_past_the_upstream_or_without_the_dummy() {
    let (elsewhere, unseen) = server();
    let moved = format!("307 Moved\r\nLocation: http://{elsewhere}/");
    let (upstream, seen) = answering(move |_| (moved.clone(), String::new()));
    let (_proxy, address) = proxy(upstream, Settings::default(), direct());
    let url = format!("http://{address}/");
    assert!(curl(&["-H", "Authorization: Bearer other", &url]).starts_with("HTTP/1.1 403"));
    let whole = format!("http://{elsewhere}/");
    for target in ["/../a", "/a/%2e%2E/..", "/..%2fa", "/%252e%252e/a", "/..;/a", "@a/", &whole] {
        let answer = curl(&["-H", DUMMY, "--request-target", target, &url]);
        assert!(answer.starts_with("HTTP/1.1 403"), "{target}: {answer}");
    }
    assert!(seen.try_recv().is_err());
    assert!(curl(&["-H", DUMMY, "-H", "Host: other", &url]).starts_with("HTTP/1.1 307"));
    assert!(seen.recv().unwrap().contains(&format!("host: {upstream}")));
    assert!(unseen.try_recv().is_err());
}

#[test]
fn each_event_arrives_before_the_next_is_sent() {
    let (upstream, requests) = server();
    let (proxy, address) = proxy(upstream, Settings::default(), direct());
    for (framing, frame) in
        [("Transfer-Encoding: chunked", http::chunk as fn(&[u8]) -> _), ("A: b", <[u8]>::to_vec)]
    {
        let client = send(address, &format!("GET / HTTP/1.1\r\n{DUMMY}\r\n\r\n"));
        let (_, mut socket) = requests.recv_timeout(DEADLINE).unwrap();
        write!(socket, "HTTP/1.1 200 OK\r\n{framing}\r\n\r\n").unwrap();
        for event in ["data: 1\n\n", "data: 2\n\n"] {
            socket.write_all(&frame(event.as_bytes())).unwrap();
            read_until(&client, event);
        }
    }
    let _client = send(address, &format!("GET / HTTP/1.1\r\n{DUMMY}\r\n\r\n"));
    let (_, unanswered) = requests.recv_timeout(DEADLINE).unwrap();
    assert_ends(&proxy);
    assert_eq!(rest(unanswered), "");
}

#[test]
fn an_answer_that_is_cut_short_does_not_look_whole() {
    let (upstream, requests) = server();
    let (_proxy, address) = proxy(upstream, Settings::default(), direct());
    let client = send(address, &format!("GET / HTTP/1.1\r\n{DUMMY}\r\n\r\n"));
    let (_, mut socket) = requests.recv_timeout(DEADLINE).unwrap();
    socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n...").unwrap();
    drop(socket);
    assert!(rest(client).ends_with("3\r\n...\r\n"));
}

#[test]
fn passing_the_token_limit_stops_further_requests() {
    let (upstream, seen) = answering(|_| ok(r#"{"usage":{"input_tokens":7,"output_tokens":3}}"#));
    let (on_over_tokens, calls) = signal();
    let settings = Settings { token_limit: Some(10), on_over_tokens, ..Settings::default() };
    let (proxy, address) = proxy(upstream, settings, direct());
    assert_eq!([(); 3].map(|()| post(address, "{}")[9..12].to_owned()), ["200", "200", "403"]);
    let traffic = proxy.finish();
    assert_eq!((traffic.input_tokens, traffic.output_tokens, traffic.over_tokens), (14, 6, true));
    assert_eq!((calls.try_iter().count(), seen.try_iter().count()), (1, 2));
}

#[test]
fn an_answer_that_is_one_list_of_events_is_counted_even_if_it_breaks_off() {
    let event = |output: u32| {
        let usage = serde_json::json!({"promptTokenCount": 10, "candidatesTokenCount": output});
        format!("{:#}\r\n", serde_json::json!({"candidates": [], "usageMetadata": usage}))
    };
    for ending in ["]", r#",{"candidates": [{"cont"#] {
        let answer = format!("[{},{}{ending}", event(1), event(3));
        let (upstream, _seen) = answering(move |_| ok(&answer));
        let (proxy, address) = proxy(upstream, Settings::default(), direct());
        post(address, "{}");
        let traffic = proxy.finish();
        assert_eq!((traffic.input_tokens, traffic.output_tokens), (10, 3), "{ending}");
    }
}

#[test]
fn only_a_long_wait_pauses() {
    let wait = |request: &str| request.lines().last().unwrap().to_owned();
    let (upstream, _seen) =
        answering(move |request| (format!("429 No\r\nRetry-After: {}", wait(request)), "".into()));
    let (on_paused, calls) = signal();
    let (proxy, address) = proxy(upstream, Settings { on_paused, ..Settings::default() }, direct());
    for (seconds, pauses) in [("2", 0), ("3600", 1), ("5", 0)] {
        assert!(post(address, seconds).starts_with("HTTP/1.1 429"));
        assert_eq!(calls.try_iter().count(), pauses);
    }
    let traffic = proxy.finish();
    assert_eq!((traffic.last_status, traffic.retry_seconds), (Some(429), Some(3600)));
}

#[test]
fn the_service_sees_stand_ins_and_the_sandbox_does_not() {
    let (upstream, seen) = answering(|request| ok(request.lines().last().unwrap()));
    let settings =
        Settings { stand_ins: Some(StandIns::salted(&[], "salt")), ..Settings::default() };
    let (_proxy, address) = proxy(upstream, settings, direct());
    let body = r#"{"text": "write to someone@example.org"}"#;
    assert!(post(address, body).ends_with(body));
    assert!(seen.recv().unwrap().contains("write to PII_EMAIL_"));
    let hidden = |detail| StandIns::salted(&[], "salt").hide(detail);
    let (mail, phone) = (hidden("a+b@example.org"), hidden("+12025550142"));
    let target = "/a+b%40example.org:send/%7e/+12025550142?to=a+b@example.org&at=+12025550142";
    curl(&["-H", DUMMY, &format!("http://{address}{target}")]);
    let (request, sent) = (seen.recv().unwrap(), format!("{mail}:send/%7e/{phone}"));
    assert!(request.starts_with(&format!("GET /api/{sent}?to={mail}&at={phone} ")), "{request}");
    let url = format!("http://{address}/");
    let packed = curl(&["-H", DUMMY, "-H", "Content-Encoding: gzip", "-d", "x", &url]);
    assert!(packed.starts_with("HTTP/1.1 415"));
}

#[test]
fn a_service_is_reached_through_the_users_own_proxy() {
    let ((outer, requests), (_unused, upstream)) = (server(), listen());
    let (proxy, address) = proxy(upstream, Settings::default(), through(outer));
    let client = send(address, &format!("GET / HTTP/1.1\r\n{DUMMY}\r\n\r\n"));
    let (request, mut socket) = requests.recv_timeout(DEADLINE).unwrap();
    assert!(
        request.contains(&upstream.to_string()) && request.contains("dXNlcjpwQHNz"),
        "{request}"
    );
    socket.write_all(b"nonsense\r\n\r\n").unwrap();
    drop(socket);
    assert!(rest(client).starts_with("HTTP/1.1 502"));
    assert_eq!(proxy.finish().last_status, Some(502));
}
