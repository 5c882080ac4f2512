#pragma once

#include <vector>

#include "agent/exchange/exchange.h"
#include "agent/exchange/wire.h"
#include "common/result.h"

// Checking, packing and adding the terms of a sum.
namespace tandem::exchange {

// Whether the caller's own tensor is well formed. The rest assume it.
Status CheckTensor(const Tensor& tensor);
// Whether it fits in a message.
Status CheckSize(const Tensor& tensor);

// All the tensor's values, whatever its rows.
Message WholeMessage(Kind kind, const Tensor& tensor);
// The tensor as a member sends it. Selected rows are copied into `scratch`.
Message TermMessage(const Tensor& tensor, std::vector<float>& scratch);

// Both errors complete the sentence "Rank N sent ...".
Status CheckSum(const Message& sum, const Tensor& tensor);
Status CheckTerm(const Message& term, const Tensor& tensor);

void ZeroUnselectedRows(const Tensor& tensor);
// The term must have passed CheckTerm.
void AddTerm(const Message& term, const Tensor& tensor);

}  // namespace tandem::exchange
