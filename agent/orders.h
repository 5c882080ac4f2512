#pragma once

#include <string>

#include "agent/engine/rank_control.h"

namespace tandem::agent {

// Passes on what is written to a leader's annotations. For one thread.
class OrderReader {
 public:
  // A command that is there already was for an earlier agent, and is not carried out again. The
  // control must outlive this.
  OrderReader(std::string info_folder, RankControl& control);

  // Acts on what has changed since the last call.
  void Look();

 private:
  // Whether the annotation differs from `text`, which it then becomes.
  bool HasChanged(std::string_view name, std::string& text) const;

  const std::string info_folder_;
  RankControl& control_;
  std::string adapters_;
  std::string command_;
};

}  // namespace tandem::agent
