//! Operations on two or more tensors.

use super::{
    Backend, Operator, Result, SparseTensor,
    error::{check_width, invalid},
    tensor::check_channels,
};

impl<B: Backend> SparseTensor<B> {
    /// The sum of tensors of one stride and width, over every cell that any of them has.
    pub fn union(tensors: &[&Self]) -> Result<Self> {
        Self::fold("union", tensors, |sum, next| {
            let key = sum.manager.union(sum.key, next.key)?;
            check_width("union", sum.width, next.width)?;
            sum.moved_onto("union", key)?.combine(&next.moved_onto("union", key)?, Operator::Add)
        })
    }

    /// The channels of tensors on one map, side by side.
    pub fn concatenate(tensors: &[&Self]) -> Result<Self> {
        Self::fold("concatenate", tensors, |left, right| {
            right.check_on("concatenate", left.key)?;
            check_channels(left.width + right.width)?;
            let features = left.backend().concatenate(&left.features, &right.features)?;
            Ok(left.derived(left.key, features, left.width + right.width))
        })
    }

    /// Combines two tensors of one map and width, value by value.
    pub fn combine(&self, other: &Self, operator: Operator) -> Result<Self> {
        other.check_on("combine", self.key)?;
        check_width("combine", self.width, other.width)?;
        let features = self.backend().combine(&self.features, &other.features, operator)?;
        let mut combined = self.derived(self.key, features, self.width);
        // Arrays of two shapes leave no one shape to go back to.
        combined
            .extent
            .take_if(|extent| other.extent.as_ref().is_some_and(|other| other != extent));
        Ok(combined)
    }

    fn fold(
        operation: &str,
        tensors: &[&Self],
        step: impl Fn(Self, &Self) -> Result<Self>,
    ) -> Result<Self> {
        match tensors {
            [] => invalid(format!("{operation} needs at least one tensor")),
            [first, rest @ ..] => rest.iter().copied().try_fold((*first).clone(), step),
        }
    }
}
