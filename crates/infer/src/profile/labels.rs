//! The texts of a path, for as long as they are few and short enough to be an enum's.

const MAX_LABELS: usize = 24;
const MAX_BYTES: usize = 48;

/// Counts the records that something is in, however often it is in each.
#[derive(Default, Clone, Copy)]
pub struct InRecords {
    pub count: u64,
    last: u64,
}

impl InRecords {
    /// Records are numbered from 1.
    #[inline]
    pub fn note(&mut self, record: u64) {
        self.count += u64::from(std::mem::replace(&mut self.last, record) != record);
    }
}

pub struct Label {
    hash: u64,
    pub text: Box<str>,
    pub times: u64,
    pub records: InRecords,
}

/// `None` once they cannot be labels.
pub struct Labels(pub Option<Vec<Label>>);

impl Default for Labels {
    fn default() -> Labels {
        Labels(Some(vec![]))
    }
}

impl Labels {
    #[inline]
    pub fn add(&mut self, hash: u64, text: &str, record: u64) {
        if let Some(label) = self.entry(hash, text) {
            label.times += 1;
            label.records.note(record);
        }
    }

    pub fn merge(&mut self, other: Labels) {
        let Some(others) = other.0 else { return self.0 = None };
        for theirs in others {
            if let Some(ours) = self.entry(theirs.hash, &theirs.text) {
                ours.times += theirs.times;
                ours.records.count += theirs.records.count;
            }
        }
    }

    #[inline]
    fn entry(&mut self, hash: u64, text: &str) -> Option<&mut Label> {
        let labels = self.0.as_mut()?;
        let index = labels.iter().position(|label| label.hash == hash).unwrap_or(labels.len());
        if index == MAX_LABELS || text.len() > MAX_BYTES {
            self.0 = None;
        } else if index == labels.len() {
            labels.push(Label { hash, text: text.into(), times: 0, records: InRecords::default() });
        }
        self.0.as_mut()?.get_mut(index)
    }
}
