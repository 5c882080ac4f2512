#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "operator/api/layout.h"

// For engines whose instance is dp groups of tp ranks.
namespace tandem::api {

// Ascending.
std::vector<int> Divisors(int number);

// Reports a mistake in one key of `parallelism`.
void FailDegree(const LayoutTask& task, std::string_view key, const std::string& message);

// dp. `dp: auto` fills the pods.
int CountGroups(const LayoutTask& task);

// Reports it if not.
bool FitsAnInstance(const LayoutTask& task, const Parallelism& degrees, int max_ranks);

// Either count of the request follows from the other. After a mistake, one rank in one pod.
Layout PlaceRanks(const LayoutTask& task, const Parallelism& degrees);

}  // namespace tandem::api
