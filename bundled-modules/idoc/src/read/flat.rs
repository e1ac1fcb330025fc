//! Reads flat files. The definition cuts each record into fields, and gives the nesting where PSGNUM does not.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Visit;
use crate::catalogue::Catalogue;
use crate::definition::{Definition, Layout, MAX_SEGNUM};
use crate::idoc::{Record, SEGMENT_NAME_WIDTH, for_each_record, take};
use crate::names;
use crate::text::excerpt;
use crate::tree::{Idoc, Place, Segment};

pub fn read<'a>(text: &'a str, catalogue: &Catalogue, visit: Visit<'_, 'a>) -> Result<(), String> {
    let (mut records, mut types) = (Vec::new(), SegmentTypes::default());
    let mut finish = |records: &mut Vec<Record<'a>>| match records.split_first() {
        Some((control, data)) => visit(idoc(*control, data, catalogue, &mut types)?).map(|()| records.clear()),
        None => Ok(()),
    };
    for_each_record(text, |record| {
        if record.is_control() {
            finish(&mut records)?;
        } else if records.len() > MAX_SEGNUM {
            return Err(record.error(&format!("the IDoc has more than {MAX_SEGNUM} segments")));
        }
        records.push(record);
        Ok(())
    })?;
    finish(&mut records)
}

/// A segment that may still get children.
struct Placed<'a, 'd> {
    segment: Segment<'a>,
    layout: &'d Layout,
    number: usize,
    parent: Option<usize>,
}

fn idoc<'a>(
    first: Record<'a>,
    data: &[Record<'a>],
    catalogue: &Catalogue,
    types: &mut SegmentTypes<'a>,
) -> Result<Idoc<'a>, String> {
    let layout = Layout::control();
    let mut control = Segment::new(layout.name.clone(), Place::Record(first));
    cut(first.text, &layout, &mut control)?;
    let mut idoc = Idoc::new(control, None)?;
    let definition = catalogue.require(&idoc.type_name).map_err(|error| first.error(&error))?;
    let docnum = significant(idoc.control.field("DOCNUM").unwrap_or_default());
    let mut placed: Vec<Placed> = Vec::with_capacity(data.len());
    for record in data {
        let mut segment = Segment::new(types.of(record, &definition)?, Place::Record(*record));
        let mut rest = record.text;
        let [_, _, own_docnum, segnum, psgnum, _] = [SEGMENT_NAME_WIDTH, 3, 16, 6, 6, 2].map(|it| take(&mut rest, it));
        if ![docnum, ""].contains(&significant(own_docnum)) && !docnum.is_empty() {
            let message = format!("{} is not the number in the control record before it", excerpt(own_docnum));
            return Err(segment.field_error("DOCNUM", message));
        }
        let number = number_in(&segment, "SEGNUM", segnum)?.filter(|&it| it > 0).unwrap_or(placed.len() + 1);
        let (parent, layout) = locate(&segment, number_in(&segment, "PSGNUM", psgnum)?, &placed, &definition)?;
        cut(rest, layout, &mut segment)?;
        placed.push(Placed { segment, layout, number, parent });
    }
    while let Some(Placed { mut segment, parent, .. }) = placed.pop() {
        segment.children.reverse();
        parent.map_or(&mut idoc.segments, |parent| &mut placed[parent].segment.children).push(segment);
    }
    idoc.segments.reverse();
    Ok(idoc)
}

/// The index of the segment's parent, and its layout there.
fn locate<'d>(
    segment: &Segment,
    psgnum: Option<usize>,
    placed: &[Placed<'_, 'd>],
    definition: &'d Definition,
) -> Result<(Option<usize>, &'d Layout), String> {
    let open = std::iter::successors(placed.len().checked_sub(1), |&index| placed[index].parent);
    let under = |index: usize| Some((Some(index), placed[index].layout.child(&segment.name)?));
    let at_top = || Some((None, definition.idoc.child(&segment.name)?));
    let Some(psgnum @ 1..) = psgnum else {
        // Zero means the top level, but some writers put it in every record.
        let found = psgnum.and_then(|_| at_top()).or_else(|| open.filter_map(under).next()).or_else(at_top);
        return found.ok_or_else(|| segment.error("it does not follow the segment that is its parent"));
    };
    let has_number = |&index: &usize| placed.get(index).is_some_and(|parent| parent.number == psgnum);
    let parent = open.chain([psgnum - 1]).find(has_number);
    let parent = parent.ok_or_else(|| segment.field_error("PSGNUM", format!("it follows no segment {psgnum}")))?;
    under(parent).ok_or_else(|| {
        let parent = names::to_sap(&placed[parent].segment.name);
        segment.field_error("PSGNUM", format!("it names {parent}, which is not its parent in {}", definition.name))
    })
}

fn cut<'a>(mut data: &'a str, layout: &Layout, segment: &mut Segment<'a>) -> Result<(), String> {
    for field in layout.fields() {
        if data.is_empty() {
            return Ok(());
        }
        if field.gap > 0 && !take(&mut data, field.gap).trim_ascii().is_empty() {
            return Err(segment.field_error(&field.name, "there is data before it that belongs to no field"));
        }
        segment.add_field(&field.name, take(&mut data, field.width).into());
    }
    if data.trim_ascii().is_empty() {
        return Ok(());
    }
    let last = layout.fields().last().map_or("its header".into(), |field| format!("its last field, {}", field.name));
    let data = excerpt(data.trim_ascii());
    Err(segment.error(format!("{data} stands past {last}; the definition may be of an older release")))
}

fn significant(number: &str) -> &str {
    number.trim_ascii().trim_start_matches('0')
}

/// `None` if the field is blank.
fn number_in(segment: &Segment, field: &str, text: &str) -> Result<Option<usize>, String> {
    let number = Some(text.trim_ascii()).filter(|digits| !digits.is_empty()).map(str::parse).transpose();
    number.map_err(|_| segment.field_error(field, format!("{} is not a number", excerpt(text))))
}

/// Remembers which segment type each name in the file stands for, as long as the IDoc type stays the same.
#[derive(Default)]
struct SegmentTypes<'a> {
    idoc_type: String,
    known: BTreeMap<&'a str, Rc<str>>,
}

impl<'a> SegmentTypes<'a> {
    fn of(&mut self, record: &Record<'a>, definition: &Definition) -> Result<Rc<str>, String> {
        if self.idoc_type != definition.name {
            *self = Self { idoc_type: definition.name.clone(), known: BTreeMap::new() };
        }
        let name = record.segment_name();
        if let Some(known) = self.known.get(name) {
            return Ok(known.clone());
        }
        let of_type = |candidate: &String| find(&definition.idoc, &|layout| *layout.name == **candidate);
        let layout = find(&definition.idoc, &|layout| layout.flat_name == name)
            .or_else(|| names::segment_types(name).iter().find_map(of_type))
            .ok_or_else(|| record.error(&format!("segment {name}: {} has no such segment", definition.name)))?;
        Ok(self.known.entry(name).or_insert(layout.name.clone()).clone())
    }
}

fn find<'d>(parent: &'d Layout, is_wanted: &dyn Fn(&Layout) -> bool) -> Option<&'d Layout> {
    parent.children.iter().find_map(|child| if is_wanted(child) { Some(child) } else { find(child, is_wanted) })
}
