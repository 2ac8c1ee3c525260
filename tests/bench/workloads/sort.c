/* What the compiler compiles for the benchmarks. */
void sort(int *items, int count);

void sort(int *items, int count) {
        for (int gap = count / 2; gap > 0; gap /= 2)
                for (int i = gap; i < count; i++) {
                        int item = items[i], k = i;

                        for (; k >= gap && items[k - gap] > item; k -= gap)
                                items[k] = items[k - gap];
                        items[k] = item;
                }
}
