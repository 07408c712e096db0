//! Totals and subtotals, and quotes that may be plain text.

use super::versions::{SALES, format_table};
use crate::support::*;

#[test]
fn a_totals_row_is_left_out_by_every_route_and_the_table_can_still_grow() {
    let folder = Folder::new(&format!("{SALES}[sources.s]\ntopic = 'sales'\nfrom.files.paths = ['s.csv']"));
    let sum = |last_id: i64| (1..=last_id).sum::<i64>();
    let format_report = |last_id, ending| format!("{}Total,{}{ending}", format_table(1..=last_id), sum(last_id));
    folder.ingest("sales", folder.write("s.csv", format_report(3, ""))).says("line 5 is a totals row");
    folder.run("import").ok();
    assert_eq!(folder.value("sold"), sum(3));
    folder.write("s.csv", format_report(9, "\n"));
    folder.run("import").ok().says("line 11 is a totals row");
    folder.write("s.csv", format_report(100_000, "\n\nSource: tills\n"));
    folder.ingest("sales", "s.csv").says("appended 99991 new records").says("totals row");
    folder.feed("sales", format_report(90_000, "\r\n")).says("totals row");
    let (status, body) = folder.serve("--only sold").post("/v1/topics/sales/records", format_report(4, "\n"));
    assert!(status == 200 && body.contains("line 6 is a totals row"), "{body}");
    assert_eq!(folder.value("sold"), sum(100_000) + sum(90_000) + sum(4));
}

#[test]
fn a_row_that_is_only_labelled_as_a_total_counts() {
    let folder = Folder::new(SALES);
    folder.ingest("sales", folder.write("a", "shop,n\nEsso,5\nShell,9\nTotal,3\n")).says("counts as a row");
    folder.ingest("sales", folder.write("b", "shop,n\nEsso,100\nTotal,100\nShell,1000"));
    assert_eq!(folder.value("sold"), 1_217);
}

#[test]
fn table_with_subtotals_is_refused_until_the_topic_sets_skip_rows() {
    let text = "shop,n\nnorth,1\nnorth,20\nnorth Total,21\nsouth,300\nsouth Total,300\nGrand Total,321\n";
    for (skip_rows, expected_sum) in [("[' Total,']", 321), ("[]", 963)] {
        let environment = Folder::new(SALES);
        environment.write("s.csv", text);
        environment.run("ingest sales s.csv").fails("line 4 is a subtotal").says("skip_rows");
        let (status, body) = environment.serve("--only sold").post("/v1/topics/sales/records", text);
        assert!(status == 400 && body.contains("skip_rows"), "{body}");
        assert_eq!(environment.head(), 0);

        environment.write("config.toml", SALES.replace("'csv'", &format!("'csv'\nskip_rows = {skip_rows}")));
        environment.ingest("sales", "s.csv");
        let server = environment.serve("--only sold");
        server.append("sales", text);
        environment.run(&format!("ship sales s.csv --once --to {}", server.url)).ok();
        assert_eq!(environment.value("sold"), 3 * expected_sum);
    }
    Folder::new(&SALES.replace("'csv'", "'csv'\nskip_rows = ['(']")).run("check").fails("skip_rows is not valid");
}

#[test]
fn quotes_that_may_join_rows_stop_the_input_until_the_topic_says_what_they_are() {
    let text = "shop\tsize\tn\na\tsmall\t1\nb\t\"wide\t20\nc\tlarge\t300\nd\t27\"\t4000\n";
    for (quoting, expected_sum) in [(false, 4_321), (true, 4_001)] {
        let folder = Folder::new(SALES);
        folder.write("s.tsv", text);
        folder.run("ingest sales s.tsv").fails("lines 3 to 5").says("quoting = false");
        let (status, body) = folder.serve("--only sold").post("/v1/topics/sales/records", text);
        assert!(status == 400 && body.contains("quoting"), "{body}");

        folder.write("config.toml", SALES.replace("'csv'", &format!("'csv'\nquoting = {quoting}")));
        folder.ingest("sales", "s.tsv");
        let server = folder.serve("--only sold");
        server.append("sales", text);
        folder.run(&format!("ship sales s.tsv --once --to {}", server.url)).ok();
        assert_eq!(folder.value("sold"), 3 * expected_sum);
    }
}
