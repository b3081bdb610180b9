//! Makes text safe to put into r2r's messages.

/// Removes NUL characters, because r2r panics on a string that contains one.
pub fn without_nul(text: &str) -> String {
    text.replace('\0', "")
}
