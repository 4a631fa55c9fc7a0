package com.shop;

import com.google.gson.Gson;
import java.util.List;
import java.util.stream.IntStream;

public class Export {
    static class Line { String product = "tea"; int count = 2; double price = 3.5; }
    static class Address { String street = "High Street", town = "Leeds"; }
    static class Order { int id; Address address = new Address(); List<Line> lines = List.of(new Line()); }

    static final Gson SHARED = System.getenv("FIXED") == null ? null : new Gson();

    static int encodeOrder(int id) {
        Order order = new Order();
        order.id = id;
        return (SHARED == null ? new Gson() : SHARED).toJson(order).length();
    }

    public static void main(String[] arguments) {
        System.out.println(IntStream.range(0, 150_000).map(Export::encodeOrder).sum());
    }
}
