//! The review page in real Chromium. `review.cjs` has the steps.

mod bench;

use super::{Running, Visitor, node_program};
use crate::support::{World, eventually, free_address, run, text};

const CART: &str = "def total(items):\n    \"\"\"The price of a cart.\"\"\"\n    price = 0\n    \
    for item in items:\n        price += item.price\n    return price\n\n\
    def shipping(price):\n    return 0 if price > 50 else 5  # in euros\n";

fn browse(world: &World, url: &str, visit: &str, name: &str) {
    let shots = std::env::var_os("OCX2_SCREENSHOTS").map_or(world.path("shots"), Into::into);
    let mut node = node_program(world, "node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/spec/surfaces/review.cjs"));
    run(node.args([visit, url, world.login("boss", "s"), name]).arg(shots), b"").exits(0);
}

#[test]
fn a_maintainer_comments_on_lines_sees_what_changed_and_lands() {
    let world = World::with(&[("cart.py", CART), ("tests/test_cart.py", "assert True\n")], "true");
    let record = world.ticket("Round prices, and ship free above 20");
    let first = r#"sed -i 's/+= item.price/+= round(item.price, 2)/; s/> 50/> 20/' cart.py
        rm tests/*; seq 9 > uv.lock
        printf '</span><script>alert(1)</script>\033\342\200\256$ROOT\n' > "$(printf '<img src=x>\342\200\256.txt')"
        echo 'Prices are rounded to cents in `total`, and shipping is free above 20.'"#;
    let first = text(&world.turn(&record, first, &[])["checkin"]);
    world.up();
    // Serving the hub's folder puts the hub under the prefix `/hub`.
    let (address, extensions) = (free_address(), world.place(&record, "bot").join("../../ext"));
    let mut fossil = world.program("fossil");
    fossil.args(["server", "--nojail", "--port", &address.to_string(), "--extroot"]);
    let _server =
        Running::start(fossil.arg(extensions.canonicalize().unwrap()).arg(world.path("")));
    eventually("Fossil", || std::net::TcpStream::connect(address).is_ok());
    let url = format!("http://{address}/hub");
    browse(&world, &url, "comment", &record);

    let second = "cat > ~/prompt; sed -i 's/round(item.price, 2)/item.price/; s/return price/return round(price, 2)/' cart.py
        echo 'It now rounds once.'";
    assert_eq!(world.turn(&record, second, &[])["outcome"], "committed");
    let prompt = std::fs::read_to_string(world.place(&record, "bot").join("home/prompt")).unwrap();
    let quoted = "`cart.py:4-5`: Round once,\nat the end.\n\n```\n    for item in items:\n";
    assert!(prompt.contains(quoted), "{prompt}");
    browse(&world, &url, "withoutScripts", &first);
    browse(&world, &url, "land", &record);
    eventually("the landing", || world.cat("trunk", "cart.py").contains("round(price, 2)"));

    let long = world.ticket("Colours come later");
    world.turn(&long, "seq 300 | tee a.py > b.py", &[]);
    browse(&world, &url, "long", &long);
}

#[test]
fn a_huge_change_opens_as_a_small_page_that_says_what_it_leaves_out() {
    let world = World::with(&[("a", "a\n")], "true");
    let record = world.ticket("Much");
    world.turn(&record, "for n in $(seq 10); do seq 10000 > f$n.py; done", &[]);
    let (url, page) = (world.up(), format!("/ext/ocx2/diff?checkin={record}"));
    let (status, shown) = Visitor::signed_in(&world, &url, "boss", "s").fetch(&page, &[]);
    assert!(status == 200 && shown.len() < 2 << 20, "{status}, {} bytes", shown.len());
    assert!(shown.contains("This page leaves out 90,010 lines") && shown.contains("+100,000"));

    world.sql("UPDATE user SET cap = '' WHERE login = 'nobody'");
    let (status, shown) = Visitor::anonymous(&world, &url).fetch(&page, &[]);
    assert!(status != 200 && !shown.contains("f1.py"), "{status}");
}
