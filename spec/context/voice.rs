//! Real audio in through Fossil's own form, a real speech model, and real audio out.

use super::{add_to_path, whisper};
use crate::support::{World, run, text};

fn attach(world: &World, url: &str, ticket: &str, file: &str) {
    let password = world.login("ann", "ibrwq");
    let curl = |page: &str, arguments: &[&str]| {
        let (mut curl, page) = (world.program("curl"), format!("{url}/{page}"));
        run(curl.args(["-sS", "-b", "jar", "-c", "jar", "-e", &page, &page]).args(arguments), b"")
            .exits(0)
    };
    curl("login", &["-d", &format!("u=ann&p={password}&in=Login")]);
    curl(
        "attachadd",
        &["-F", &format!("tkt={ticket}"), "-F", &format!("f=@{file}"), "-F", "ok=Add"],
    );
}

#[test]
fn a_recording_becomes_an_agents_input_and_the_answer_comes_back_spoken() {
    let (mut world, model) = (World::new(), whisper::model());
    add_to_path(&mut world, "whisper/bin");
    // It may lie in a hidden folder of this account's home.
    world.ok(&["node", "--set", &format!("read_only=[{model:?}]")]);
    let (url, record) = (world.up(), world.ticket("Listen"));
    let launch = |more: &[&str]| world.ok(&[&["launch", "--record", &record], more].concat());
    launch(&["voice", "--model", model.to_str().unwrap(), "--value", "language=en"]);
    launch(&["speak"]);
    let agent =
        "grep -qi 'number in the file' && echo 'The number is now correct. Thank you very much.'";
    launch(&["agent", "--program", agent, "--set", "process.waits=true", "--set", "to=speak"]);

    let words = "Please change the number in the file.";
    run(
        world.program("espeak-ng").args([
            "-v",
            "en-us",
            "-s",
            "140",
            "-w",
            "My Request.WAV",
            words,
        ]),
        b"",
    )
    .exits(0);
    world.write("notes.txt", "Not audio");
    attach(&world, &url, &record, "notes.txt");
    attach(&world, &url, &record, "My Request.WAV");
    let transcript = world.await_reports(&record, 1).remove(0);
    assert!(
        text(&transcript["text"]).to_lowercase().contains("number in the file"),
        "{transcript}"
    );

    let spoken = world.await_reports(&record, 3).remove(2);
    assert_eq!(spoken["attachments"][0]["name"], "spoken-answer.wav", "{spoken}");
    let listening = world.ok(&["standing", &record, "--login", "voice"]);
    assert_eq!(listening["units"][0]["pending"], serde_json::json!([]), "it hears its own speech");
    world.ok(&["verify", &record]);
    world.fossil(&["artifact", &text(&spoken["attachments"][0]["hash"]), "answer.wav"]);
    let mut listener = world.program(crate::support::tools().join("whisper/bin/whisper-cli"));
    listener.arg("-m").arg(&model).args([
        "-t",
        "1",
        "--audio-ctx",
        "512",
        "-nt",
        "-f",
        "answer.wav",
    ]);
    let heard = run(&mut listener, b"").exits(0).out.to_lowercase();
    assert!(heard.contains("thank you very much"), "{heard}");

    world.write("broken.wav", "RIFF and nothing more");
    attach(&world, &url, &record, "broken.wav");
    let failed = world.await_reports(&record, 4).remove(3);
    assert!(failed["outcome"] == "failed" && text(&failed["text"]).contains("audio"), "{failed}");
}
