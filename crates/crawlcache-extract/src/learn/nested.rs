//! Records within a record, such as a product's variants. They are an example of their own, in its scope.

use serde_json::Value;

use super::evidence::FieldEvidence;
use super::{Evidence, Example};
use crate::apply::{Field, FieldSelectors, Schema, Scope, SelectorSet, is_there};
use crate::error::InputError;

/// Each record of a list costs a search of the page for its nested values.
const MOST_PARENTS: usize = 6;

impl<'p> Example<'p> {
    /// Learns the field at `index` from each record, on top of the `earlier` set for it.
    pub(super) fn teach_nested(
        &self,
        (index, field, schema): (usize, &Field, &'p Schema),
        scopes: &[Scope<'p>],
        mut earlier: Option<SelectorSet>,
        known: &mut FieldEvidence,
        page_id: u64,
    ) -> Result<FieldSelectors, InputError> {
        let mut has_one_item = false;
        for (number, (scope, given)) in scopes.iter().zip(&self.given).enumerate().take(MOST_PARENTS) {
            let given: &Value = &given[index];
            if !is_there(given) {
                known.without |= 1 << number;
                continue;
            }
            let fault = |why: &dyn ToString| {
                InputError::Example(format!("field {:?}: {}", field.name, why.to_string()))
            };
            let child = self.nested(schema, *scope, given).map_err(|why| fault(&why))?;
            let set = match earlier.take() {
                Some(set) => set,
                None if !field.is_list => SelectorSet::default(),
                None => match child.record_selector() {
                    Some(records) => SelectorSet { records: Some(records), ..SelectorSet::default() },
                    None if child.records.len() == 1 => {
                        has_one_item = true;
                        continue;
                    }
                    None => {
                        return Err(fault(
                            &"its records are not each in an element or JSON object of their own",
                        ));
                    }
                },
            };
            let evidence: Evidence = known.nested.take().unwrap_or_default();
            let (set, evidence) = child
                .teach_fields(set, evidence, page_id.wrapping_add(number as u64))
                .map_err(|why| fault(&why))?;
            match set.read_nested_example(schema, *scope) {
                Ok(reading) if child.is_borne_out_by(&reading) || self.trust == super::Trust::Partial => {}
                Ok(_) => return Err(fault(&"no selectors give these records back")),
                Err(refusal) => return Err(fault(&refusal)),
            }
            (earlier, known.nested) = (Some(set), Some(evidence));
        }
        let unlearned =
            (earlier.is_none() && has_one_item).then(|| "no example had more than one of them".to_owned());
        Ok(FieldSelectors {
            required: known.without == 0,
            nested: earlier.map(Box::new),
            unlearned,
            ..FieldSelectors::default()
        })
    }
}
