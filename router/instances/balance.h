#pragma once

// Where a request goes: first to a revision, and then to an instance of each role. An instance's
// capacity is what bounds its role: a prefill's ranks, and a decode's slots.

#include <memory>
#include <vector>

#include "router/instances/instance.h"

namespace tandem::router {

using Candidates = std::vector<std::shared_ptr<Instance>>;

// The ready instances of one revision. It has some of each role.
struct Pool {
  Candidates prefills;
  Candidates decodes;
};

// Of those with the fewest strikes, the one with the fewest legs for its capacity. Of equals, the
// one that was picked longest ago. There must be a candidate.
const std::shared_ptr<Instance>& ChooseInstance(const Candidates& candidates,
                                                const Strikes& strikes);

// Whether a prefill that holds a prompt's start should get it rather than `best`: unless it has
// failed the request, or is much busier.
bool IsWorthKeeping(const Instance& holder, const Instance& best, const Strikes& strikes);

// A revision's weight is its share of all prefill capacity or of all decode capacity, whichever is
// less. Revisions with a free slot in both roles take turns in proportion to their weights. If none
// has, the request goes to the one whose fuller role has the fewest legs for its slots. Strikes
// come before all that.
class RevisionChooser {
 public:
  // There must be a pool.
  const Pool& Choose(const std::vector<Pool>& pools, const Strikes& strikes);

 private:
  // From 0 to 1: where the last turn fell, along the weights laid end to end.
  double position_ = 0;
};

}  // namespace tandem::router
