/* These services are tiny, and the compiler would otherwise see through their bugs. */
#pragma once

#define APART __attribute__((noipa))
