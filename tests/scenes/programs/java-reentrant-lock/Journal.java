import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.IntStream;

public class Journal {
    static final boolean FIXED = System.getenv("FIXED") != null;
    static final ReentrantLock LOCK = new ReentrantLock(true);

    static void flushJournal() {
        try { TimeUnit.MILLISECONDS.sleep(15); } catch (InterruptedException interrupted) { }
    }

    static int appendEntry(int entry) {
        LOCK.lock();
        try {
            if (!FIXED) flushJournal();
        } finally {
            LOCK.unlock();
        }
        if (FIXED) flushJournal();
        return entry;
    }

    public static void main(String[] arguments) {
        AtomicInteger number = new AtomicInteger();
        ExecutorService pool =
            Executors.newFixedThreadPool(6, work -> new Thread(work, "journal-writer-pool-thread-" + number.incrementAndGet()));
        CompletableFuture.allOf(IntStream.range(0, 100)
            .mapToObj(entry -> CompletableFuture.supplyAsync(() -> appendEntry(entry), pool))
            .toArray(CompletableFuture[]::new)).join();
        pool.shutdown();
    }
}
