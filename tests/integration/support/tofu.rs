//! OpenTofu, pointed at the same emulator as prov.

use super::{Ran, World, repository, skip};

impl World {
    /// Says so if it is not installed.
    pub fn has_tofu() -> bool {
        let is_there = ["tofu", "tofu-google"].iter().all(|part| repository(&format!(".parts/{part}/tofurc")).exists());
        if !is_there {
            skip("this test needs OpenTofu, which scripts/test installs with micromamba");
        }
        is_there
    }

    pub fn tofu(&self, folder: &str, words: &str) -> Ran {
        let home = repository(if self.is_google() { ".parts/tofu-google" } else { ".parts/tofu" });
        let mut command = self.program(home.join("bin/tofu"));
        command.env("TF_CLI_CONFIG_FILE", home.join("tofurc")).env("TF_INPUT", "0");
        // The provider would try for an hour on an error of the emulator's.
        command.env("AWS_MAX_ATTEMPTS", "3");
        self.run(command.current_dir(self.path(folder)).args(words.split(' ')).arg("-no-color"))
    }
}
