//! Holding a parent until what belongs to it is cleaned up.

use super::pass::Pass;
use crate::engine::Problem;

impl Pass<'_> {
    fn has_finalizer(&self, name: &str) -> bool {
        self.parent
            .metadata
            .finalizers
            .iter()
            .any(|held| held == name)
    }

    /// Returns whether it had to be added.
    pub async fn add_finalizer(&mut self) -> Result<bool, Problem> {
        let Some(finalizer) = self
            .spec
            .finalizer
            .as_ref()
            .filter(|finalizer| !self.has_finalizer(&finalizer.name))
        else {
            return Ok(false);
        };
        let all = self
            .parent
            .metadata
            .finalizers
            .iter()
            .chain([&finalizer.name])
            .cloned()
            .collect();
        self.patch_metadata("finalizers", all).await.map(|()| true)
    }

    /// Runs none of the controller's own steps, so nothing that they need can hold up a deletion.
    pub async fn finalize(&mut self) -> Result<(), Problem> {
        self.operator
            .recall(self.key, |memory| memory.probes.clear());
        let Some(finalizer) = self
            .spec
            .finalizer
            .as_ref()
            .filter(|finalizer| self.has_finalizer(&finalizer.name))
        else {
            return Ok(());
        };
        let cleaned_up = async {
            self.engine.pass_through(&self.renderer).await?;
            self.remove_components().await
        };
        if let Err(problem) = cleaned_up.await {
            if !problem.is_the_servers() {
                self.send_hold_up(&problem).await;
            }
            return Err(problem);
        }
        let others = self
            .parent
            .metadata
            .finalizers
            .iter()
            .filter(|held| **held != finalizer.name)
            .cloned()
            .collect();
        self.patch_metadata("finalizers", others).await
    }
}
