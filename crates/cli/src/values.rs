//! The values of flags.

use std::time::Duration;

/// Such as `50000`, `50_000`, `50k` or `1.5m`.
pub fn count(text: &str) -> Result<u64, String> {
    let text = text.trim().to_lowercase().replace('_', "");
    let (digits, unit) = [("k", 1e3), ("m", 1e6)]
        .iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, *unit)))
        .unwrap_or((&text, 1.0));
    match digits.parse::<f64>().map(|number| number * unit) {
        Ok(count) if (1.0..=1e9).contains(&count) && (count - count.round()).abs() < 1e-6 => {
            Ok(count.round() as u64)
        }
        _ => Err("expected a whole number from 1 to a billion, such as 5000, 50k or 1.5m".into()),
    }
}

pub fn stretch(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|factor| (0.01..=100.0).contains(factor))
        .ok_or("expected a number from 0.01 to 100, such as 4".into())
}

pub fn time_limit(text: &str) -> Result<Duration, String> {
    let ms = humantime::parse_duration(text).map_or(0, |time| time.as_millis());
    (10..=86_400_000)
        .contains(&ms)
        .then(|| Duration::from_millis(ms as u64))
        .ok_or("expected a time from 10ms to 1day, such as 30s".into())
}

pub fn assignment(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().into(), value.into()))
        .ok_or("expected NAME=VALUE".into())
}

#[cfg(test)]
mod tests {
    use super::count;

    #[test]
    fn counts_take_suffixes_and_must_be_whole() {
        assert_eq!(["7", "50_000", "50K", "1.1m"].map(count), [7, 50_000, 50_000, 1_100_000].map(Ok));
        assert!(
            ["0", "000", "-1", "1.5", "nan", "inf", "k", "2000m", ""].map(count).iter().all(Result::is_err)
        );
    }
}
