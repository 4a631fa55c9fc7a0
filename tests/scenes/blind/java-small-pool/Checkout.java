import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;

public class Checkout {
    record Link(Socket socket, BufferedReader replies) {}

    static class StockClient {
        private final BlockingQueue<Link> idle = new LinkedBlockingQueue<>();

        StockClient(int size) throws IOException {
            for (int i = 0; i < size; i++) {
                Socket socket = new Socket("127.0.0.1", 28503);
                idle.add(new Link(socket, new BufferedReader(new InputStreamReader(socket.getInputStream()))));
            }
        }

        private Link borrow() throws InterruptedException {
            return idle.take();
        }

        String reserve(int item) throws IOException, InterruptedException {
            Link link = borrow();
            try {
                link.socket().getOutputStream().write((item + "\n").getBytes());
                return link.replies().readLine();
            } finally {
                idle.add(link);
            }
        }
    }

    public static void main(String[] args) throws Exception {
        StockClient stock = new StockClient(Integer.getInteger("stock.connections", 2));
        List<Callable<String>> orders = new ArrayList<>();
        for (int i = 0; i < 150; i++) {
            int item = i;
            orders.add(() -> stock.reserve(item));
        }
        ExecutorService workers = Executors.newFixedThreadPool(16);
        for (Future<String> order : workers.invokeAll(orders)) {
            order.get();
        }
        workers.shutdown();
        System.out.println(orders.size() + " orders placed");
    }
}
