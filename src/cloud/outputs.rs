//! Builds the output clouds, which carry the results.

use std::sync::Arc;

use super::{Cloud, Datatype, Error, Field, Layout};

impl Cloud {
    /// Returns a copy with the extra fields `class_id` (u8) and `probability` (f32). They replace
    /// any existing fields with those names.
    pub fn with_labels(&self, classes: &[u8], probabilities: &[f32]) -> Result<Self, Error> {
        self.check_one_each(classes.len())?;
        self.check_one_each(probabilities.len())?;
        let values = classes.iter().zip(probabilities);
        self.with_fields(
            [("class_id", Datatype::Uint8), ("probability", Datatype::Float32)],
            values.map(|(&class, probability)| [class.into(), probability.to_bits()]),
        )
    }

    /// Returns a copy with only the fields x, y, z and `rgb`, in the form that RViz and Foxglove
    /// read.
    pub fn with_colors(
        &self,
        colors: impl ExactSizeIterator<Item = [u8; 3]>,
    ) -> Result<Self, Error> {
        self.check_one_each(colors.len())?;
        let fields = ["x", "y", "z", "rgb"].map(|name| (name, Datatype::Float32, 1));
        let point = |(position, [red, green, blue]): ([f32; 3], [u8; 3])| {
            let [x, y, z] = position.map(f32::to_le_bytes);
            // Alpha is 0. With 255, many colours would be NaN as floats, and some readers drop
            // those.
            [x, y, z, [blue, green, red, 0]]
        };
        let data = self
            .positions()
            .zip(colors)
            .map(point)
            .collect::<Vec<_>>()
            .into_flattened()
            .into_flattened();
        Ok(Self {
            layout: Layout::packed(self.layout.width, self.layout.height, fields),
            data: data.into(),
        })
    }

    /// Returns a copy in the layout of Autoware's `PointXYZCPE`. The entropy is NaN, which means
    /// "not known" in Autoware.
    pub(crate) fn as_autoware_points(
        &self,
        classes: &[u8],
        probabilities: &[f32],
    ) -> Result<Self, Error> {
        self.check_one_each(classes.len())?;
        let fields = ["x", "y", "z", "class_id", "probability", "entropy"];
        let fields = fields.map(|name| (name, Datatype::Float32, 1));
        let mut layout = Layout::packed(self.layout.width, self.layout.height, fields);
        layout.fields[3].datatype = Datatype::Uint8;
        let point = |(position, (&class, probability)): ([f32; 3], (&u8, &f32))| {
            let [x, y, z] = position.map(f32::to_le_bytes);
            [x, y, z, [class, 0, 0, 0], probability.to_le_bytes(), f32::NAN.to_le_bytes()]
        };
        let points = self.positions().zip(classes.iter().zip(probabilities)).map(point);
        Ok(Self {
            layout,
            data: points.collect::<Vec<_>>().into_flattened().into_flattened().into(),
        })
    }

    /// Returns the points for which `keep` is true, in one row, with all their fields.
    pub(crate) fn selected(&self, keep: &[bool]) -> Result<Self, Error> {
        self.check_one_each(keep.len())?;
        let step = self.layout.point_step as usize;
        let width = keep.iter().filter(|&&keep| keep).count();
        let mut data = Vec::with_capacity(width * step);
        let mut rest = &self.data[..];
        // Neighbouring points are usually kept or dropped together, so whole runs are copied.
        for run in keep.chunk_by(PartialEq::eq) {
            let records;
            (records, rest) = rest.split_at(run.len() * step);
            if run[0] {
                data.extend_from_slice(records);
            }
        }
        let width = width as u32;
        let layout =
            Layout { width, height: 1, row_step: data.len() as u32, ..self.layout.clone() };
        Ok(Self { layout, data: data.into() })
    }

    /// Like [`selected`](Self::selected), but converts x, y and z to what Nav2 needs: f32 in
    /// metres, in native byte order. `scale` is the number of metres in one unit of the cloud.
    pub(crate) fn selected_in_metres(&self, keep: &[bool], scale: f64) -> Result<Self, Error> {
        const AXES: [&str; 3] = ["x", "y", "z"];
        let selected = self.selected(keep)?;
        let is_bigendian = cfg!(target_endian = "big");
        let needs_byte_swap = self.layout.is_bigendian != is_bigendian;
        let is_f32 = |axis: &&str| {
            self.layout.column(axis).is_some_and(|column| column.datatype == Datatype::Float32)
        };
        if scale == 1.0 && !needs_byte_swap && AXES.iter().all(is_f32) {
            return Ok(selected);
        }
        let others = || self.layout.fields.iter().filter(|field| !AXES.contains(&&*field.name));
        let fields = AXES.map(|axis| (axis, Datatype::Float32, 1)).into_iter();
        let fields =
            fields.chain(others().map(|field| (&*field.name, field.datatype, field.count)));
        let layout = Layout { is_bigendian, ..Layout::packed(selected.layout.width, 1, fields) };
        layout.check()?;
        let mut data = Vec::with_capacity(layout.row_step as usize);
        for (record, position) in selected.records().zip(selected.positions()) {
            data.extend(
                position.iter().flat_map(|&axis| ((f64::from(axis) * scale) as f32).to_ne_bytes()),
            );
            for field in others() {
                let start = data.len();
                data.extend_from_slice(&record[field.offset as usize..][..field.bytes()]);
                if needs_byte_swap {
                    data[start..].chunks_mut(field.datatype.size()).for_each(<[u8]>::reverse);
                }
            }
        }
        Ok(Self { layout, data: data.into() })
    }

    /// Replaces each point's position. The cloud must come from
    /// [`selected_in_metres`](Self::selected_in_metres).
    pub(crate) fn with_positions(mut self, positions: impl Iterator<Item = [f32; 3]>) -> Self {
        let columns = ["x", "y", "z"].map(|axis| self.layout.column(axis));
        let offsets = columns.map(|column| column.map_or(0, |column| column.offset));
        let step = self.layout.point_step.max(1) as usize;
        for (record, position) in
            Arc::make_mut(&mut self.data).chunks_exact_mut(step).zip(positions)
        {
            for (offset, metres) in offsets.into_iter().zip(position) {
                record[offset..][..size_of::<f32>()].copy_from_slice(&metres.to_ne_bytes());
            }
        }
        self
    }

    /// Joins clouds that have the same fields into one row, and stores `seconds` in the field
    /// `time`.
    pub(crate) fn joined<'a>(
        parts: impl Iterator<Item = &'a Self>,
        seconds: &[f32],
    ) -> Result<Self, Error> {
        let parts: Vec<_> = parts.collect();
        let layout = Layout { width: seconds.len() as u32, height: 1, ..parts[0].layout.clone() };
        layout.check()?;
        let data = parts.iter().map(|part| part.data()).collect::<Vec<_>>().concat();
        let times = seconds.iter().map(|time| [time.to_bits()]);
        Self::new(layout, data)?.with_fields([("time", Datatype::Float32)], times)
    }

    /// Returns a copy with the extra field `class_id` (u8).
    pub(crate) fn with_class_ids(&self, ids: &[u8]) -> Result<Self, Error> {
        self.with_fields([("class_id", Datatype::Uint8)], ids.iter().map(|&id| [id.into()]))
    }

    /// Returns a copy with the extra field `object_id` (u32).
    pub(crate) fn with_object_ids(&self, ids: &[u16]) -> Result<Self, Error> {
        self.with_fields([("object_id", Datatype::Uint32)], ids.iter().map(|&id| [id.into()]))
    }

    /// Returns a copy with SemanticKITTI's labels in the extra fields `label` and `instance`.
    pub(crate) fn with_truth(&self, labels: &[u32]) -> Result<Self, Error> {
        self.with_fields(
            [("label", Datatype::Uint32), ("instance", Datatype::Uint32)],
            labels.iter().map(|label| [label & 0xffff, label >> 16]),
        )
    }

    /// Returns a copy with extra fields of one or four bytes each. `values` has one item for each
    /// point, which holds the raw bits of its new fields.
    fn with_fields<const N: usize>(
        &self,
        fields: [(&str, Datatype); N],
        values: impl ExactSizeIterator<Item = [u32; N]>,
    ) -> Result<Self, Error> {
        self.check_one_each(values.len())?;
        let mut layout = self.layout.clone();
        let places =
            fields.map(|(name, datatype)| (layout.find_or_append(name, datatype), datatype.size()));
        layout.row_step = layout.width.saturating_mul(layout.point_step);
        layout.check().map_err(|why| Error(format!("after the labels are added, {why}")))?;

        let mut data = vec![0; self.len() * layout.point_step as usize];
        let records = data.chunks_exact_mut(layout.point_step as usize).zip(self.records());
        for ((longer, record), values) in records.zip(values) {
            longer[..record.len()].copy_from_slice(record);
            for ((offset, size), value) in places.into_iter().zip(values) {
                let bits =
                    if layout.is_bigendian { value.to_be_bytes() } else { value.to_le_bytes() };
                match size {
                    1 => longer[offset] = value as u8,
                    _ => longer[offset..][..bits.len()].copy_from_slice(&bits),
                }
            }
        }
        Ok(Self { layout, data: data.into() })
    }

    fn check_one_each(&self, values: usize) -> Result<(), Error> {
        if values != self.len() {
            return Err(Error(format!(
                "there are {values} labels, but the cloud has {} points; give one label for each \
                 point",
                self.len()
            )));
        }
        Ok(())
    }
}

impl Layout {
    /// Returns the offset of the field `name`. An existing field with the same name and type is
    /// reused. Otherwise the field is appended, and replaces any other field with that name.
    fn find_or_append(&mut self, name: &str, datatype: Datatype) -> usize {
        let reusable =
            |field: &&Field| field.name == name && field.datatype == datatype && field.count <= 1;
        let size = datatype.size() as u32;
        let appended = self.point_step.checked_next_multiple_of(size).unwrap_or(u32::MAX);
        let offset = self.fields.iter().find(reusable).map_or(appended, |field| field.offset);
        self.fields.retain(|field| field.name != name);
        self.fields.push(Field { name: name.into(), offset, datatype, count: 1 });
        self.point_step = self.point_step.max(offset.saturating_add(size));
        offset as usize
    }
}
