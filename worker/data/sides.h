/* A rating has a user and an item, and an edge has two ends. */
#pragma once

#define SIDE_COUNT 2
