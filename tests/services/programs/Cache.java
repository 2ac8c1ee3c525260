// Cache native|jit: a service that writes through a bad address, after faults from which the JVM recovers.
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.lang.reflect.Field;
import sun.misc.Unsafe;

public class Cache {
    static Unsafe unsafe;
    static int[] absent;

    static void store(long address) {
        unsafe.putLong(address, 1);
    }

    public static void main(String[] arguments) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);

        long slot = unsafe.allocateMemory(8);
        for (int i = arguments[0].equals("jit") ? 20000 : 1; i > 0; i--)
            store(slot);
        new FileOutputStream("ready").close();
        new FileInputStream("gate").read();

        for (int i = 0; i < 3; i++)
            try {
                absent[0]++;
            } catch (NullPointerException expected) {
            }
        store(16);
    }
}
