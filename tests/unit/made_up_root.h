#pragma once

#include <gtest/gtest.h>

#include "base/files.h"

namespace parapipe {

/// A folder that stands for "/".
class MadeUpRoot : public testing::Test {
 protected:
  void put(const std::string& path, const std::string& text) const {
    write_file(root() / path, text + "\n");
  }
  const Path& root() const { return folder_.path(); }

 private:
  ScratchFolder folder_;
};

}  // namespace parapipe
