//! Steps through JSON text that the record reader has validated.
//!
//! A serde visitor is given neither a number's digits nor the size of an object, and inference needs both.
//! On text that is cut short or broken a cursor gives nonsense, but it always comes to an end.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    json: &'a str,
    position: usize,
    /// Bytes passed that would not be characters of the compact form: white space, escapes and UTF-8.
    slack: usize,
    ascii: bool,
}

pub struct Text<'a> {
    pub text: Cow<'a, str>,
    pub characters: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(json: &'a str) -> Cursor<'a> {
        Cursor { json, position: 0, slack: 0, ascii: json.is_ascii() }
    }

    /// The characters passed, however the file was laid out and escaped.
    pub fn passed(&self) -> u64 {
        (self.position - self.slack) as u64
    }

    /// The first byte of what comes next.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.json.as_bytes().get(self.position) {
                Some(..=b' ') => (self.position, self.slack) = (self.position + 1, self.slack + 1),
                next => return next.copied(),
            }
        }
    }

    /// Passes one sign, such as the bracket that opens an array.
    #[inline]
    pub fn step(&mut self) {
        self.position += usize::from(self.peek().is_some());
    }

    /// Whether the array or object has another member. Passes the comma or the closing bracket.
    #[inline]
    pub fn has_member(&mut self) -> bool {
        let next = self.peek();
        self.position += usize::from(matches!(next, Some(b',' | b']' | b'}')));
        !matches!(next, None | Some(b']' | b'}'))
    }

    #[inline]
    pub fn key(&mut self) -> Cow<'a, str> {
        let key = self.text().text;
        self.step();
        key
    }

    #[inline]
    pub fn text(&mut self) -> Text<'a> {
        self.step();
        let (bytes, start, mut escaped) = (self.json.as_bytes(), self.position, false);
        let mut end = start;
        loop {
            let rest = bytes.get(end..).unwrap_or_default();
            end = memchr::memchr2(b'"', b'\\', rest).map_or(bytes.len(), |offset| end + offset);
            if bytes.get(end) != Some(&b'\\') {
                break;
            }
            (escaped, end) = (true, end + 2);
        }
        self.position = bytes.len().min(end + 1);
        let mut text = Cow::Borrowed(self.json.get(start..end).unwrap_or_default());
        // Half of a surrogate pair has no decoding, and stays as it was written.
        if escaped
            && let Some(Ok(decoded)) = self.json.get(start - 1..self.position).map(serde_json::from_str)
        {
            text = Cow::Owned(decoded);
        }
        let characters = if self.ascii && !escaped { text.len() } else { text.chars().count() };
        self.slack += end - start - characters;
        Text { text, characters }
    }

    /// A number, `true`, `false` or `null`.
    #[inline]
    pub fn word(&mut self) -> &'a str {
        self.peek();
        let start = self.position;
        self.step();
        let rest = &self.json.as_bytes()[self.position..];
        self.position +=
            rest.iter().take_while(|byte| !matches!(byte, 0..=b' ' | b',' | b']' | b'}')).count();
        self.json.get(start..self.position).unwrap_or_default()
    }

    /// Passes one value of any depth, and gives it as written.
    pub fn skip(&mut self) -> &'a str {
        self.peek();
        let (start, mut depth) = (self.position, 0_usize);
        while let Some(next) = self.peek() {
            match next {
                b'"' => drop(self.text()),
                b'[' | b'{' => (depth, self.position) = (depth + 1, self.position + 1),
                b']' | b'}' => (depth, self.position) = (depth.saturating_sub(1), self.position + 1),
                b',' | b':' => self.position += 1,
                _ => drop(self.word()),
            }
            if depth == 0 {
                break;
            }
        }
        self.json.get(start..self.position).unwrap_or_default()
    }

    /// Whether the object that comes next has a first key that starts with `$`.
    pub fn opens_with_dollar(mut self) -> bool {
        self.step();
        self.peek() == Some(b'"') && self.json.as_bytes().get(self.position + 1) == Some(&b'$')
    }
}
