//! Names the caller's code that runs after the cache, for [`crawlcache::Control::sender`].

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyList, PySet, PyString, PyTuple};

/// Each layer's class or function, and which of its settings are filled in: one with a token is not one
/// without. No value is read out.
pub(crate) fn describe(layers: &Bound<'_, PyAny>) -> PyResult<String> {
    let mut text = String::with_capacity(128);
    for layer in layers.try_iter()? {
        describe_layer(&layer?, &mut text)?;
    }
    Ok(text)
}

fn describe_layer(layer: &Bound<'_, PyAny>, text: &mut String) -> PyResult<()> {
    let (py, class) = (layer.py(), layer.get_type());
    let kind = class.qualname()?;
    if kind == "method" {
        return describe_layer(&layer.getattr(intern!(py, "__self__"))?, text);
    }
    let is_function = kind == "function";
    let named = if is_function { layer } else { class.as_any() };
    let mut add = |name: Bound<'_, PyAny>, end: char| {
        name.cast::<PyString>().iter().for_each(|name| text.push_str(&name.to_string_lossy()));
        text.push(end);
    };
    add(named.getattr(intern!(py, "__module__"))?, '.');
    add(named.getattr(intern!(py, "__qualname__"))?, '(');
    if is_function {
        // Its settings are the variables that it closes over.
        if let Ok(cells) = layer.getattr(intern!(py, "__closure__"))?.cast::<PyTuple>() {
            let names = layer.getattr(intern!(py, "__code__"))?.getattr(intern!(py, "co_freevars"))?;
            for (name, cell) in names.try_iter()?.zip(cells) {
                if cell.getattr(intern!(py, "cell_contents")).is_ok_and(|value| is_filled(&value)) {
                    add(name?, ',');
                }
            }
        }
    } else if let Ok(settings) = layer.getattr(intern!(py, "__dict__"))
        && let Ok(settings) = settings.cast::<PyDict>()
    {
        settings.iter().filter(|(_, value)| is_filled(value)).for_each(|(name, _)| add(name, ','));
    }
    text.push_str(") ");
    Ok(())
}

/// Numbers, lists, sets and tables of anything but text change as requests are made, so they do not count.
fn is_filled(value: &Bound<'_, PyAny>) -> bool {
    let is_text =
        |value: &Bound<'_, PyAny>| value.is_instance_of::<PyString>() || value.is_instance_of::<PyBytes>();
    if let Ok(table) = value.cast::<PyDict>() {
        table.iter().next().is_some_and(|(_, first)| is_text(&first))
    } else if is_text(value) || value.is_instance_of::<PyTuple>() {
        value.is_truthy().unwrap_or(true)
    } else {
        !(value.is_none()
            || value.is_instance_of::<PyInt>()
            || value.is_instance_of::<PyFloat>()
            || value.is_instance_of::<PyList>()
            || value.is_instance_of::<PySet>())
    }
}
