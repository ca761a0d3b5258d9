//! Rewrites the lists and maps of a Parquet schema in their three-level forms, by the
//! backward-compatibility rules of LogicalTypes.md. Every column keeps its levels.

use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

/// Most schemas are standard already, and are returned as they are.
pub fn standard_schema(stored: SchemaDescPtr) -> Result<SchemaDescPtr> {
    let root = stored.root_schema_ptr();
    let standard = with_standard_fields(&root)?;
    Ok(if Arc::ptr_eq(&root, &standard) {
        stored
    } else {
        Arc::new(SchemaDescriptor::new(standard))
    })
}

/// The same group, with other fields.
pub fn regrouped(group: &TypePtr, fields: Vec<TypePtr>) -> TypePtr {
    if fields.iter().map(Arc::as_ptr).eq(group.get_fields().iter().map(Arc::as_ptr)) {
        return group.clone();
    }
    Arc::new(Type::GroupType { basic_info: group.get_basic_info().clone(), fields })
}

/// The same leaf or group, with this annotation in place of its own.
pub fn annotated(field: &Type, annotation: ConvertedType) -> Result<TypePtr> {
    rebuild(field, field.get_basic_info().repetition(), annotation, None)
}

fn rebuild(
    field: &Type,
    repetition: Repetition,
    converted: ConvertedType,
    logical: Option<LogicalType>,
) -> Result<TypePtr> {
    let info = field.get_basic_info();
    let id = info.has_id().then(|| info.id());
    let built = match *field {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            Type::primitive_type_builder(info.name(), physical_type)
                .with_repetition(repetition)
                .with_converted_type(converted)
                .with_logical_type(logical)
                .with_length(type_length)
                .with_scale(scale)
                .with_precision(precision)
                .with_id(id)
                .build()
        }
        Type::GroupType { ref fields, .. } => Type::group_type_builder(info.name())
            .with_repetition(repetition)
            .with_converted_type(converted)
            .with_logical_type(logical)
            .with_fields(fields.clone())
            .with_id(id)
            .build(),
    };
    built.map(Arc::new)
}

fn is_repeated(field: &Type) -> bool {
    field.get_basic_info().repetition() == Repetition::REPEATED
}

fn with_standard_fields(group: &TypePtr) -> Result<TypePtr> {
    Ok(regrouped(group, group.get_fields().iter().map(standard).collect::<Result<_>>()?))
}

fn standard(field: &TypePtr) -> Result<TypePtr> {
    let info = field.get_basic_info();
    if is_repeated(field) {
        // Outside a list or a map, a repeated field is a list that cannot be null.
        let list = Type::group_type_builder(info.name())
            .with_repetition(Repetition::REQUIRED)
            .with_converted_type(ConvertedType::LIST)
            .with_id(info.has_id().then(|| info.id()))
            .with_fields(vec![three_levels(field)?]);
        return list.build().map(Arc::new);
    }
    if field.is_primitive() {
        // The integers of a type from the future are still integers.
        let is_integer = matches!(field.get_physical_type(), Physical::INT32 | Physical::INT64);
        return match info.logical_type_ref() {
            Some(LogicalType::_Unknown { .. }) if is_integer => {
                annotated(field, info.converted_type())
            }
            _ => Ok(field.clone()),
        };
    }
    let is_map = matches!(info.converted_type(), ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE);
    match field.get_fields() {
        _ if !is_map && info.converted_type() != ConvertedType::LIST => with_standard_fields(field),
        [entries] if is_repeated(entries) => {
            let parts = if entries.is_group() { entries.get_fields() } else { &[] };
            if is_map && parts.len() == 2 {
                return Ok(regrouped(field, vec![with_standard_fields(entries)?]));
            }
            // A map without values is a list of its keys.
            let list = if is_map { annotated(field, ConvertedType::LIST)? } else { field.clone() };
            let is_tuple = entries.name() == "array"
                || entries.name().strip_suffix("_tuple") == Some(info.name());
            let entries = match parts {
                [element] if !is_repeated(element) && !is_tuple => with_standard_fields(entries)?,
                _ => three_levels(entries)?,
            };
            Ok(regrouped(&list, vec![entries]))
        }
        // Without a repeated field the annotation says nothing.
        _ => with_standard_fields(&annotated(field, ConvertedType::NONE)?),
    }
}

/// The middle level of a list whose element is this repeated field itself.
fn three_levels(repeated: &Type) -> Result<TypePtr> {
    let info = repeated.get_basic_info();
    let logical = info.logical_type_ref().cloned();
    let element = rebuild(repeated, Repetition::REQUIRED, info.converted_type(), logical)?;
    let middle = Type::group_type_builder("list").with_repetition(Repetition::REPEATED);
    middle.with_fields(vec![standard(&element)?]).build().map(Arc::new)
}
