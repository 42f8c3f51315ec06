//! The records of a data file, one at a time, each with the line that it starts on.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;

use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::json::ReadError;
use crate::problem::InputError;

pub(crate) struct Record {
    pub line: usize,
    pub json: Box<RawValue>,
}

/// UTF-8, or UTF-16 with a byte-order mark, as UTF-8 without one.
fn open_text(path: &Path) -> io::Result<impl Read> {
    let file = File::open(path)?;
    Ok(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
}

/// A whole text file of at most `limit` bytes, however it was saved.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    open_text(path)?.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", limit >> 20)));
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = 1 + error.as_bytes()[..error.utf8_error().valid_up_to()]
            .iter()
            .filter(|byte| **byte == b'\n')
            .count();
        io::Error::other(format!("line {line} is not UTF-8; save the file as UTF-8"))
    })
}

/// Reads JSON Lines, or one JSON array, until `visit` breaks.
pub(crate) fn for_each_record<B>(
    path: &Path,
    mut visit: impl FnMut(Record) -> ControlFlow<B>,
) -> Result<Option<B>, InputError> {
    let unreadable =
        |error: io::Error| InputError::new(path.display().to_string(), format!("cannot read it: {error}"));
    let line = Cell::new(1);
    let mut input = LineCounter {
        inner: BufReader::with_capacity(1 << 16, open_text(path).map_err(unreadable)?),
        line: &line,
        last: b' ',
    };
    let is_array = input.first_visible_byte().map_err(unreadable)? == Some(b'[');
    let mut stopped = None;
    // serde_json reads a byte at a time, so the count stands at the end of the record just read.
    let mut accept = |json: Box<RawValue>| {
        let line = line.get() - json.get().bytes().filter(|byte| *byte == b'\n').count();
        stopped = visit(Record { line, json }).break_value();
        stopped.is_none()
    };
    let mut deserializer = serde_json::Deserializer::from_reader(&mut input);
    let outcome = if is_array {
        deserializer.deserialize_seq(Items(&mut accept)).and_then(|()| deserializer.end())
    } else {
        deserializer
            .into_iter()
            .try_for_each(|json| accept(json?).then_some(()).ok_or_else(|| Error::custom("stopped")))
    };
    match (stopped, outcome) {
        (None, Err(error)) => Err(InputError::new(
            format!("{}:{}", path.display(), line.get()),
            format!(
                "not valid JSON{}: {}; a data file is UTF-8 with one object per line, or one array of objects",
                input.nearby().map_or(String::new(), |text| format!(" at `{text}`")),
                ReadError::message_of(&error)
            ),
        )),
        (stopped, _) => Ok(stopped),
    }
}

struct Items<F>(F);

impl<'de, F: FnMut(Box<RawValue>) -> bool> Visitor<'de> for Items<F> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an array of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(json) = items.next_element()? {
            if !(self.0)(json) {
                return Err(Error::custom("stopped"));
            }
        }
        Ok(())
    }
}

struct LineCounter<'a, R> {
    inner: BufReader<R>,
    line: &'a Cell<usize>,
    last: u8,
}

impl<R: Read> LineCounter<'_, R> {
    /// The last byte read and a few after it, unless a line ends there.
    fn nearby(&self) -> Option<String> {
        let bytes = [self.last].into_iter().chain(self.inner.buffer().iter().copied());
        let bytes: Vec<_> = bytes.take(20).take_while(|byte| !byte.is_ascii_control()).collect();
        (bytes.len() > 1).then(|| String::from_utf8_lossy(&bytes).into())
    }

    fn first_visible_byte(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.inner.fill_buf()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => self.read_exact(&mut [0])?,
                other => return Ok(other),
            }
        }
    }
}

impl<R: Read> Read for LineCounter<'_, R> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (Some(slot), Some(&byte)) = (buffer.first_mut(), self.inner.fill_buf()?.first()) else {
            return Ok(0);
        };
        (*slot, self.last) = (byte, byte);
        self.inner.consume(1);
        self.line.set(self.line.get() + usize::from(byte == b'\n'));
        Ok(1)
    }
}
