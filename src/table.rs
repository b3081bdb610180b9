//! Tables for the terminal.

use comfy_table::{CellAlignment, Table, presets::NOTHING};

/// The first `text_columns` are aligned left, and the numbers after them right.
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
