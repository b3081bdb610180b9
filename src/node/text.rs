//! Text for r2r's messages.

/// r2r panics on a NUL in a string.
pub fn without_nul(text: &str) -> String {
    text.replace('\0', "")
}
