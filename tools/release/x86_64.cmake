# Building for x86-64 on Debian, whose compiler has this name on that and on every other machine.
set(CMAKE_C_COMPILER x86_64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER x86_64-linux-gnu-g++)
