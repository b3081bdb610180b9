//! Tables for the terminal.

use comfy_table::{CellAlignment, Table, presets::NOTHING};

/// Formats rows as a table with `gap` spaces between columns. The first `text_columns` columns are
/// aligned left. The others hold numbers, and are aligned right.
pub fn aligned(
    rows: impl IntoIterator<Item = Vec<String>>,
    text_columns: usize,
    gap: u16,
) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, gap));
        column.set_cell_alignment(if index < text_columns {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt()
}
