use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{age, field_of_each, page};
use crate::support::{World, run, text};

fn found(world: &World, arguments: &[&str], field: &str) -> Vec<String> {
    field_of_each(&world.ok(&[&["search"], arguments].concat())["hits"], field)
}

fn sorted(mut list: Vec<String>) -> String {
    list.sort();
    list.join(" ")
}

/// A hub that has the word `walrus` in every kind of place.
fn populated() -> World {
    let source = format!("{}fn feed_walrus() {{}}\n", "\n".repeat(70));
    let world = World::with(&[("answer.txt", "41\n"), ("src/zoo.rs", &source)], "true");
    let ticket = world.ticket("Animals");
    world.post(&ticket, "The walruses are hungry");
    world.post(&ticket, "One walrus has left");
    world.ok(&["create", "--thread", "--title", "Walrus talk", "--text", "Hello"]);
    world.push_as("boss", &page("boss", "Care", "A walrus eats clams"));
    world.ok(&["memory", "add", "A walrus has tusks"]);
    world.turn(&ticket, "echo 42 > answer.txt; echo Count the walrus", &[]);
    world
}

#[test]
fn one_query_covers_every_kind_within_the_callers_capabilities() {
    let world = populated();
    assert_eq!(
        sorted(found(&world, &["walrus"], "kind")),
        "checkin file memory thread ticket wiki"
    );
    let file = world.ok(&["search", "feed_walrus", "--kind", "file"])["hits"][0].take();
    assert_eq!((&file["place"], &file["line"]), (&json!("src/zoo.rs"), &json!(71)));
    assert_eq!(found(&world, &["What does a walrus eat?"], "place")[0], "Care");

    for category in ["nobody", "anonymous"] {
        world.fossil(&["user", "capabilities", category, ""]);
    }
    for (letters, kinds) in
        [("r", "memory ticket"), ("2", "thread"), ("j", "wiki"), ("o", "checkin file")]
    {
        world.login("ann", letters);
        assert_eq!(sorted(found(&world, &["walrus", "--user", "ann"], "kind")), kinds);
    }
    world.run(&["search", "walrus", "--user", "nobody"]).fails(3, "may not read");
}

#[test]
fn pages_give_every_hit_once_however_many_there_are() {
    let text =
        |it: usize| "walrus ".repeat(1 + it % 7) + if it.is_multiple_of(9) { "clams" } else { "" };
    let files = Vec::from_iter((0..130).map(|it| (format!("f{it}.txt"), text(it))));
    let world = World::with(&Vec::from_iter(files.iter().map(|(a, b)| (&**a, &**b))), "true");
    let (mut places, mut next) = (Vec::new(), json!(0));
    while !next.is_null() {
        let page = world.ok(&["search", "walrus clams", "--offset", &next.to_string()]);
        assert_eq!(page["hits"].as_array().unwrap().len(), 10, "{page}");
        places.extend(field_of_each(&page["hits"], "place"));
        next = page["next"].clone();
    }
    assert_eq!(sorted(places), sorted(files.into_iter().map(|(name, _)| name).collect()));
}

#[test]
fn syntax_is_plain_text_and_a_damaged_index_is_rebuilt() {
    let world = populated();
    for query in [
        "\"walrus",
        "walrus*",
        "NOT walrus",
        "title:x OR walrus)",
        "NEAR(a walrus",
        "-walrus ^",
        "a\"b walrus';--",
    ] {
        assert!(found(&world, &["--", query], "place").contains(&"Care".into()), "{query}");
    }
    for query in ["\"", "*", "()", "AND", "\u{301}"] {
        world.ok(&["search", query]);
    }
    world.run(&["search", " "]).fails(2, "empty");
    world.run(&["search", "a", "--kind", "x"]).fails(2, "wiki");

    let before = found(&world, &["walrus"], "hash");
    let files = std::fs::read_dir(world.path("node/index")).unwrap().map(|it| it.unwrap().path());
    let index =
        files.into_iter().find(|it| it.to_string_lossy().ends_with("-search-2.sqlite")).unwrap();
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes.fill(7), |bytes| bytes[4096..].fill(7), |bytes| bytes.truncate(9000)];
    for damage in damages {
        let mut bytes = std::fs::read(&index).unwrap();
        damage(&mut bytes);
        std::fs::write(&index, bytes).unwrap();
        assert_eq!(found(&world, &["walrus"], "hash"), before);
    }
}

#[test]
fn pages_and_files_are_found_as_they_are_now() {
    let world = World::with(&[("notes.txt", "aardvark\n"), ("gone.txt", "aardvark\n")], "true");
    world.push_as("boss", &page("boss", "Zoo", "aardvark"));
    assert_eq!(sorted(found(&world, &["aardvark"], "place")), "Zoo gone.txt notes.txt");
    world.push_as("boss", &page("boss", "Zoo", "zebra"));
    world.fossil_in("", &["open", "hub.fossil", "--workdir", "tree"]).exits(0);
    world.write("tree/notes.txt", "zebra\n");
    world.fossil_in("tree", &["rm", "--hard", "gone.txt"]).exits(0);
    world.fossil_in("tree", &["commit", "--hash", "-m", "Change"]).exits(0);
    assert_eq!(found(&world, &["aardvark"], "place"), [""; 0]);
    assert_eq!(sorted(found(&world, &["zebra"], "place")), "Zoo notes.txt");
}

#[test]
fn talk_goes_stale_sooner_than_the_wiki_and_files_never() {
    let long = |words| format!("narwhal {}", "filler ".repeat(words));
    let world = World::with(&[("a.txt", &long(40))], "true");
    world.push_as("boss", &page("boss", "Page", &long(20)));
    world.post(&world.ticket("Talk"), "narwhal");
    assert_eq!(found(&world, &["narwhal"], "kind"), ["ticket", "wiki", "file"]);
    age(&world, "365 days");
    assert_eq!(found(&world, &["narwhal"], "kind"), ["file", "wiki", "ticket"]);
}

/// Serves JSON on loopback for as long as the tests run. `answer` gets the request's head and body.
fn serve(answer: fn(&str, Value) -> Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut reader, mut head) = (BufReader::new(&client), String::new());
            while reader.read_line(&mut head).unwrap() > 2 {}
            let length = head
                .to_lowercase()
                .split("content-length: ")
                .nth(1)
                .and_then(|it| it.lines().next()?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            reader.read_exact(&mut body).unwrap();
            let reply =
                answer(&head, serde_json::from_slice(&body).unwrap_or_default()).to_string();
            write!(
                client,
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{reply}",
                reply.len()
            )
            .unwrap();
        }
    });
    url
}

#[test]
fn optional_sources_are_data_and_one_that_is_down_is_named() {
    let world = populated();
    let embeddings = serve(|_, body| {
        let vector = |input: &Value| {
            let is_shellfish = ["clams", "shellfish"].iter().any(|word| text(input).contains(word));
            json!({"embedding": [u8::from(is_shellfish), u8::from(!is_shellfish)]})
        };
        json!({"data": body["input"].as_array().unwrap().iter().map(vector).collect::<Vec<_>>()})
    });
    let web = serve(|head, _| {
        let is_right = head.starts_with("GET /?q=shellfish+%26+co ")
            && head.contains("Bearer web-key-0123456789");
        json!({"items": [{"url": "https://example.org/a", "title": "A", "content": is_right.to_string()}]})
    });
    let closed = format!("http://{}", crate::support::free_address());
    assert_eq!(found(&world, &["shellfish"], "place"), [""; 0]);

    run(&mut world.command(&["secret", "set", "WEB"]), b"web-key-0123456789").exits(0);
    let web = json!({"url": format!("{web}/?q={{query}}"), "secret": "WEB", "fields": {"results": "/items"}});
    let sources = json!({"embeddings": {"url": embeddings}, "services": {"web": web, "dead": {"url": closed}}});
    world.ok(&["settings", &format!("search={sources}")]);
    let result = world.ok(&["search", "shellfish & co"]);
    assert_eq!(sorted(field_of_each(&result["hits"], "excerpt")), "A walrus eats clams true");
    assert_eq!(field_of_each(&result["skipped"], "source"), ["dead"]);
    let for_agent = super::inside(&world, &world.ticket("Ask"), "ocx2 search shellfish", &[]);
    assert!(
        for_agent.contains("clams") && for_agent.contains("Skipped web: it is not open to agents"),
        "{for_agent}"
    );

    world.ok(&["settings", &format!("search.embeddings.url={closed}"), "search.services=null"]);
    let result = world.ok(&["search", "clams"]);
    assert_eq!(
        (&result["hits"][0]["place"], &result["skipped"][0]["source"]),
        (&json!("Care"), &json!("embeddings"))
    );
    world.ok(&["node", "--set", "hosts=[]"]);
    assert!(
        text(&world.ok(&["search", "clams"])["skipped"][0]["why"])
            .contains("not allowed by the node's policy")
    );
}
