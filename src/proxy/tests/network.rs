use super::*;

fn proxy(hosts: &[String], outer: UserProxy) -> (Proxy, SocketAddr) {
    let proxy = Proxy::behind(Settings { hosts: hosts.to_vec(), ..Settings::default() }, outer);
    let (listener, address) = listen();
    proxy.serve(listener, Serves::Network);
    (proxy, address)
}

#[test]
fn only_a_listed_host_is_reached() {
    let ((listed, seen), (other, unseen)) = (answering(|_| ok("hello")), server());
    let (proxy, address) = proxy(&[listed.to_string()], direct());
    for mode in ["--no-proxytunnel", "--proxytunnel"] {
        let get = |host| curl(&[mode, "-x", &address.to_string(), &format!("http://{host}/a?b")]);
        assert!(get(listed).ends_with("hello"));
        assert!(seen.recv().unwrap().starts_with("GET /a?b HTTP/1.1\r\n"));
        assert!(get(other).starts_with(&format!("HTTP/1.1 403 ocx2: {other} is not in")));
    }
    assert_eq!(proxy.finish().refused_hosts, [other.to_string()]);
    assert!(unseen.try_recv().is_err());
}

#[test]
fn a_name_for_a_loopback_address_needs_that_address_listed() {
    let (server, _seen) = answering(|_| ok("hello"));
    let name = format!("localhost:{}", server.port());
    let get = |hosts: &[String]| {
        let (proxy, address) = proxy(hosts, direct());
        (curl(&["-x", &address.to_string(), &format!("http://{name}")]), proxy.finish())
    };
    for hosts in [[name.clone()], ["*".into()]] {
        let (answer, traffic) = get(&hosts);
        assert!(answer.starts_with("HTTP/1.1 403"), "{answer}");
        assert_eq!((traffic.refused_hosts.len(), &traffic.refused_hosts[0]), (2, &name));
    }
    assert!(get(&[name.clone(), server.to_string()]).0.ends_with("hello"));
}

#[test]
fn the_users_own_proxy_gets_one_checked_request() {
    let ((outer, requests), (_unused, host)) = (server(), listen());
    let (_proxy, address) = proxy(&[host.to_string()], through(outer));
    let next = || requests.recv_timeout(DEADLINE).unwrap();

    let first = format!("POST http://{host}/a HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked");
    let client = send(address, &format!("{first}\r\n\r\n2\r\nhi\r\n0\r\n\r\nGET /second"));
    let (request, mut socket) = next();
    assert!(request.starts_with(&format!("POST http://{host}/a HTTP/1.1\r\nHost: {host}\r\n")));
    assert!(request.contains("Basic dXNlcjpwQHNz") && request.contains("2\r\nhi\r\n"));
    socket.write_all(b"HTTP/1.1 204 None\r\nConnection: keep-alive\r\n\r\n").unwrap();
    assert_eq!(read_until(&client, "\r\n\r\n"), "HTTP/1.1 204 None\r\nConnection: close\r\n\r\n");
    drop(client);
    assert_eq!(rest(socket), "");

    let client = send(address, &format!("CONNECT {host} HTTP/1.1\r\n\r\nearly"));
    let (request, mut socket) = next();
    assert!(request.starts_with(&format!("CONNECT {host} ")));
    socket.write_all(b"HTTP/1.1 200 OK\r\n\r\ngreeting").unwrap();
    assert_eq!(read_until(&socket, "early"), "early");
    drop(socket);
    assert!(rest(client).ends_with("\r\n\r\ngreeting"));
}

#[test]
fn a_malformed_request_is_refused() {
    let (host, unseen) = server();
    let (_proxy, address) = proxy(&[host.to_string()], direct());
    let start = format!("POST http://{host}/ HTTP/1.1\r\n");
    for (request, status) in [
        ("nonsense\r\n\r\n".to_owned(), "400"),
        ("GET / HTTP/1.1\r\n\r\n".to_owned(), "400"),
        (format!("{start}A: {}\r\n\r\n", "a".repeat(70_000)), "400"),
        (format!("{start}Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"), "400"),
        (format!("{start}Content-Length: 9999999999\r\n\r\n"), "413"),
    ] {
        assert_eq!(&rest(send(address, &request))[9..12], status);
    }
    assert!(unseen.try_recv().is_err());
}

#[test]
fn more_connections_than_the_limit_are_all_served() {
    let (_proxy, address) = proxy(&[], direct());
    let waiting: Vec<_> = (0..MAX_CONNECTIONS + 8).map(|_| send(address, "")).collect();
    for mut client in waiting {
        client.write_all(b"nonsense\r\n\r\n").unwrap();
        assert!(rest(client).starts_with("HTTP/1.1 400"));
    }
}

#[test]
fn finishing_ends_open_tunnels() {
    let (host, requests) = server();
    let (proxy, address) = proxy(&[host.to_string()], direct());
    let _silent = send(address, "");
    let _client = send(address, &format!("CONNECT {host} HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\n\r\n"));
    let (_, socket) = requests.recv_timeout(DEADLINE).unwrap();
    assert_ends(&proxy);
    assert_eq!(rest(socket), "");
}
