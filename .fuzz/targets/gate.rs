//! Any line from a sandbox is read without a panic.

#![no_main]

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let _ = ocx2::turn::bound::Request::decode(line);
    for runner in ocx2_runners::Runner::built_in() {
        let reading = serde_json::from_value(runner.run["process"]["output"].clone());
        let mut reader = ocx2_runners::Reader::new(&reading.unwrap_or_default());
        reader.feed(line);
        reader.finish(&Default::default());
    }
});
