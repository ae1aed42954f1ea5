#pragma once

#include <parapipe/error.h>
#include <parapipe/runner.h>
#include <parapipe/tensor.h>
#include <parapipe/tune.h>
