#pragma once

#include <stdexcept>

namespace parapipe {

/// The base of every error that parapipe reports. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The caller's mistake: a bad argument, file or frame.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The input was acceptable but the work failed, for example inside an engine.
class RunError : public Error {
 public:
  using Error::Error;
};

/// A timed wait has ended before there was room for the frame, or before its result was there.
class TimeoutError : public Error {
 public:
  using Error::Error;
};

}  // namespace parapipe
