//! Text for a terminal, as all commands write it.

use std::io::{Write, stderr};

use comfy_table::{CellAlignment, Row, Table, presets};

/// How many upstreams a message names. A crawler has thousands.
const NAMES_SHOWN: usize = 50;

/// A table with no lines, whose last `figures` columns are aligned to the right.
pub(crate) fn columns(rows: impl IntoIterator<Item: Into<Row>>, figures: usize) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    let first_figure = table.column_count() - figures;
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
        if column.index >= first_figure {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// The upstreams that a misspelt name may have meant.
pub(crate) fn known<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let count = names.len();
    let shown = Vec::from_iter(names.take(NAMES_SHOWN).map(printable)).join("`, `");
    match count {
        0 => "none is known".into(),
        1..=NAMES_SHOWN => format!("known: `{shown}`"),
        _ => format!("known: `{shown}` and {} more", count - NAMES_SHOWN),
    }
}

/// Spells out what a terminal would obey or hide. A name can come from a request.
pub(crate) fn printable(text: &str) -> String {
    const PLAIN: [char; 3] = ['"', '\'', '\\'];
    let piece = |piece: &str| {
        let rest = piece.trim_end_matches(PLAIN);
        format!("{}{}", rest.escape_debug(), &piece[rest.len()..])
    };
    text.split_inclusive(PLAIN).map(piece).collect()
}

pub(crate) fn warn(warning: &str) {
    // A reader that has gone is no reason to leave the work undone.
    let _ = writeln!(stderr(), "warning: {warning}");
}
