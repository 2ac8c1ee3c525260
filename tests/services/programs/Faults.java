import java.util.Arrays;

/** Dereferences null a thousand times a second, and prints the median nanoseconds from there to the catch. */
public final class Faults {
    private static final int COUNT = 3000;
    private static final long PERIOD_NS = 1_000_000;
    private static volatile int[] nothing;

    private static long fault() {
        long start = System.nanoTime();
        try {
            return nothing.length;
        } catch (NullPointerException expected) {
            return System.nanoTime() - start;
        }
    }

    public static void main(String[] arguments) {
        long[] times = new long[COUNT];
        for (int i = 0; i < COUNT; i++) {
            long next = System.nanoTime() + PERIOD_NS;
            times[i] = fault();
            while (System.nanoTime() < next) {
                Thread.onSpinWait();
            }
        }
        Arrays.sort(times);
        System.out.println(times[COUNT / 2]);
    }
}
