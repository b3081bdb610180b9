//! The clouds that carry results.

use super::{Cloud, Datatype, Error, Field, Layout};

impl Cloud {
    /// The same shape, points and fields, plus `class_id` (u8) and `probability` (f32), which
    /// replace any fields of those names.
    pub fn with_labels(&self, classes: &[u8], probabilities: &[f32]) -> Result<Self, Error> {
        self.check_one_each(classes.len())?;
        self.check_one_each(probabilities.len())?;
        let mut layout = self.layout.clone();
        let class_at = layout.provide("class_id", Datatype::Uint8);
        let probability_at = layout.provide("probability", Datatype::Float32);
        layout.row_step = layout.width.saturating_mul(layout.point_step);

        let mut data = vec![0; self.len() * layout.point_step as usize];
        let records = data.chunks_exact_mut(layout.point_step as usize).zip(self.records());
        for ((labelled, record), (&class, probability)) in
            records.zip(classes.iter().zip(probabilities))
        {
            labelled[..record.len()].copy_from_slice(record);
            labelled[class_at] = class;
            let bytes = if layout.is_bigendian {
                probability.to_be_bytes()
            } else {
                probability.to_le_bytes()
            };
            labelled[probability_at..][..bytes.len()].copy_from_slice(&bytes);
        }
        Ok(Self { layout, data })
    }

    /// The same shape and points with only x, y, z and `rgb`, as RViz and Foxglove read it.
    pub fn with_colors(
        &self,
        colors: impl ExactSizeIterator<Item = [u8; 3]>,
    ) -> Result<Self, Error> {
        self.check_one_each(colors.len())?;
        let fields = ["x", "y", "z", "rgb"].map(|name| (name, Datatype::Float32, 1));
        let point = |(position, [red, green, blue]): ([f32; 3], [u8; 3])| {
            let [x, y, z] = position.map(f32::to_le_bytes);
            // With an alpha of 255, many colours would be NaN, which some readers drop.
            [x, y, z, [blue, green, red, 0]]
        };
        let data = self
            .positions()
            .zip(colors)
            .map(point)
            .collect::<Vec<_>>()
            .into_flattened()
            .into_flattened();
        Ok(Self { layout: Layout::packed(self.layout.width, self.layout.height, fields), data })
    }

    fn check_one_each(&self, values: usize) -> Result<(), Error> {
        if values != self.len() {
            return Err(Error(format!(
                "{values} labels are not those of this cloud, which has {} points",
                self.len()
            )));
        }
        Ok(())
    }
}

impl Layout {
    /// Where the field is, after appending it unless just such a field is there already.
    fn provide(&mut self, name: &str, datatype: Datatype) -> usize {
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
