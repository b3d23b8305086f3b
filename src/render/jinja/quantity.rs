//! Kubernetes quantities such as `100m` and `2Gi`, as numbers that templates can compute with.

use anyhow::{Context, Result};
use minijinja::{Environment, Error, Value};
use serde_json::Value as Json;

use super::convert::{invalid, to_json};

/// Each suffix as a factor and a divisor, which keeps `100m` at exactly 0.1.
const UNITS: [(&str, f64, f64); 16] = [
    ("Ki", 1024.0, 1.0),
    ("Mi", 1048576.0, 1.0),
    ("Gi", 1073741824.0, 1.0),
    ("Ti", 1099511627776.0, 1.0),
    ("Pi", 1125899906842624.0, 1.0),
    ("Ei", 1152921504606846976.0, 1.0),
    ("n", 1.0, 1e9),
    ("u", 1.0, 1e6),
    ("m", 1.0, 1e3),
    ("k", 1e3, 1.0),
    ("M", 1e6, 1.0),
    ("G", 1e9, 1.0),
    ("T", 1e12, 1.0),
    ("P", 1e15, 1.0),
    ("E", 1e18, 1.0),
    ("", 1.0, 1.0),
];

/// Adds the filters `quantity` and `to_quantity`.
pub fn register(environment: &mut Environment) {
    environment.add_filter("quantity", |value: &Value| {
        parse(&to_json(value)?)
            .map(|number| Value::from(minijinja::value::Serde(plain(number))))
            .map_err(invalid)
    });
    environment.add_filter("to_quantity", to_quantity);
}

/// The value of a quantity in its base unit, such as cores or bytes. A JSON number is taken as it is.
pub fn parse(quantity: &Json) -> Result<f64> {
    let from_text = |text: &str| {
        let (digits, factor, divisor) = UNITS.iter().find_map(|(suffix, factor, divisor)| {
            Some((text.strip_suffix(suffix)?, factor, divisor))
        })?;
        Some(digits.parse::<f64>().ok()? * factor / divisor).filter(|number| number.is_finite())
    };
    quantity
        .as_f64()
        .or_else(|| from_text(quantity.as_str()?))
        .with_context(|| format!("{quantity} is not a quantity"))
}

/// Rounds up to a whole number of `unit`, as Kubernetes does.
fn to_quantity(number: f64, unit: Option<&str>) -> Result<String, Error> {
    let unit = unit.unwrap_or_default();
    let (_, factor, divisor) = UNITS
        .iter()
        .find(|(suffix, ..)| *suffix == unit)
        .ok_or_else(|| invalid(format!("`{unit}` is not a unit")))?;
    Ok(format!(
        "{}{unit}",
        rounded(number * divisor / factor).ceil()
    ))
}

/// Rounds a small number to nine decimals, to drop the error that adding tenths leaves.
fn rounded(number: f64) -> f64 {
    if number.abs() < 1e6 {
        (number * 1e9).round() / 1e9
    } else {
        number
    }
}

/// The number as JSON, without floating-point error, and as an integer if it is whole.
pub fn plain(number: f64) -> Json {
    let number = rounded(number);
    if number.fract() == 0.0 && number.abs() < 9e18 {
        (number as i64).into()
    } else {
        number.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_and_written() {
        let cases = [
            ("100m", 0.1),
            ("1.5Gi", 1610612736.0),
            ("2k", 2000.0),
            ("1e3", 1000.0),
            ("1E", 1e18),
            ("3", 3.0),
        ];
        for (text, number) in cases {
            assert_eq!(parse(&text.into()).unwrap(), number, "{text}");
        }
        assert!(
            ["", "Mi", "1MB", "inf", "1 Gi"]
                .iter()
                .all(|text| parse(&(*text).into()).is_err())
        );
        assert_eq!(to_quantity(0.1 + 0.2, Some("m")).unwrap(), "300m");
        assert_eq!(to_quantity(1048577.0, Some("Mi")).unwrap(), "2Mi");
    }
}
